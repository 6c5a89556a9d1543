"""How long the trials took."""

from collections.abc import Sequence

from .exports import Run, Study, records_of
from .page import Block, Cell, Heading, Row, Table


def durations(studies: Sequence[Study]) -> list[Block]:
    rows = [Row(_cells(study.name, study.runs)) for study in studies]
    total = Row(_cells("In all", [run for study in studies for run in study.runs]), strong=True)
    note = (
        "The sum of the trials' elapsed times, on whatever ran them. Trials that run side by side finish sooner than "
        "this. One that several studies list counts in each of them, and once in all."
    )
    return [Heading("Trial time"), Table(["Study", "Trials", "Time"], [*rows, total], [note], name="trial-time")]


def _cells(name: str, runs: Sequence[Run]) -> list[str | Cell]:
    seconds = {record.trial.id: record.result.seconds for record in records_of(runs)}
    listed = len({run.entry.trial_id for run in runs})
    count = f"{len(seconds):,}" + (f" of {listed:,}" if len(seconds) < listed else "")
    return [name, count, Cell(_time_text(sum(seconds.values())), list(seconds))]


def _time_text(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min"
