"""The table of how long the trials took."""

from mpsim.pipeline.core.text import duration

from ..formats.page import Block, Cell, Heading, Table
from ..results import ReportData
from ..trials import Trials

_NOTE = (
    "The sum of the trials' elapsed times, on whatever ran them. Trials that run side by side finish sooner than "
    "this. One that several studies list counts in each of them, and once in all."
)


def trial_time(results: ReportData) -> list[Block]:
    rows = [*(_row(name, study.trials) for name, study in results.studies.items()), _row("In all", results.trials)]
    table = Table(["Study", "Trials", "Time"], rows, [_NOTE], name="trial-time", strong=len(rows) - 1)
    return [Heading("Trial time"), table]


def _row(name: str, trials: Trials) -> list[str | Cell]:
    listed = trials.distinct.frame
    timed = listed.dropna(subset="seconds")
    count = f"{len(timed):,}" + (f" of {len(listed):,}" if len(timed) < len(listed) else "")
    return [name, count, Cell(duration(sum(timed.seconds)), list(timed.trial_id))]
