"""The columns and notes that show changes or effects with their intervals and verdicts."""

import math
from collections.abc import Callable, Sequence

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.stats.inference import CONFIDENCE, Verdict
from mpsim.pipeline.stats.noise import FEWEST_SEEDS

from ..changes import Change
from ..formats.page import Block, Cell, Table
from ..results import ReportedStudy
from ..trials import Trials
from . import cells
from .cells import NO_FIGURE, size_text
from .notes import origin_note, section

_INTERVAL = f"{CONFIDENCE:.0%} interval"
_IDENTICAL = (
    "Identical to the baseline: with each seed, every prediction is the baseline's. Check that what the variant sets "
    "reaches the model."
)

Columns = dict[str, str | Cell]  # a row's cells, by their headers


def columns(change: Change, *, with_quoted: bool = False) -> Columns:
    """The cells that say what the tests found."""
    quoted = ["Quoted ruled out"] if with_quoted else []
    row: Columns = dict.fromkeys([_INTERVAL, "Holm's p", "Verdict", *quoted, "Seeds needed"], NO_FIGURE)
    judged = change.judgement
    if not judged:
        return row | {"Verdict": Cell(change.verdict, change.compared if change.verdict == Verdict.IDENTICAL else [])}
    texts = {_INTERVAL: interval_text(change), "Holm's p": cells.p_text(judged.p), "Verdict": change.verdict}
    if judged.rules_out_quoted is not None:
        texts["Quoted ruled out"] = "yes" if judged.rules_out_quoted else "no"
    if judged.seeds_needed == math.inf:
        texts["Seeds needed"] = f"{change.trials.split} set too small"
    elif judged.seeds_needed:
        texts["Seeds needed"] = f"{judged.seeds_needed:,.0f}"
    compared = change.compared
    return row | {column: Cell(text, compared) for column, text in texts.items()}


def interval_text(change: Change) -> str:
    ends = change.judgement.interval[1:] if change.judgement else ()
    return " to ".join(size_text(change.metric, end, sign="+") for end in ends)


def table(rows: Sequence[Columns], notes: Sequence[str], name: str, labels: int = 1) -> Table:
    """A table of these rows, with the columns of the fullest."""
    fullest = max(rows, key=len)
    header = list(fullest)
    return Table(header, [[row.get(column, "") for column in header] for row in rows], notes, labels, name)


def track_table(
    study: ReportedStudy, task: str, judge: Callable[[ReportedStudy, str, str], list[Change]], subject: str, figure: str
) -> list[Block]:
    """What `judge` finds on each test track. `subject` and `figure` are the headers of the rows' names and figures."""
    used, title = study.tasks[task], f"{figure}s"
    if used.seed_count < FEWEST_SEEDS:
        return []
    rows = [
        {"Track": split.removeprefix("test-"), subject: one.label, figure: cells.change_cell(one), **columns(one)}
        for split in used.tracks
        for one in judge(study, task, split)
    ]
    if not rows:
        return []
    lead = f"In {cells.change_title(study.metric(task))}. Each track is judged as a task of its own."
    by_track = table(rows, [origin_note(lead, used)], f"{title.lower()}-{safe_name(task)}-tracks", labels=2)
    return section(f"{title} on each track of {study.title_of(task)}", by_track, used)


def notes(study: ReportedStudy, task: str, changes: Sequence[Change]) -> list[str]:
    """How to read the intervals and verdicts of these changes."""
    used, lines = study.tasks[task], []
    if used.seed_count < FEWEST_SEEDS:
        lines.append(f"Too few seeds for intervals and verdicts: they need {FEWEST_SEEDS}.")
    elif any(change.judgement for change in changes):
        tests = len({id(change.comparison) for change in changes})  # confounded terms share theirs
        noun = "change" if tests == len(changes) else "distinct change"
        lines.append(
            f"Each interval covers seed noise, pooled over the rows, and the sampling of {used.split} "
            f"{used.units}, for that change alone. Each test needs p below {1 - CONFIDENCE:.2f} after Holm's "
            f"correction for this table's {counted(tests, noun)}; the p shown is for no change."
        )
        margin = cells.margin_text(study.metric(task), study.margin(task))
        meanings = f"Negligible: within {margin}, which comes before any other verdict."
        if any(change.quoted is not None for change in changes):
            meanings += (
                " Confirmed and reversed judge the quoted change's direction, and ruled out its size, for this recipe "
                "alone and if the quoted run is as noisy as one of ours."
            )
        if any(change.verdict == Verdict.UNCLEAR for change in changes):
            meanings += " Seeds needed: about how many in all would give a verdict, if any number would."
        lines.append(meanings)
    return [*lines, _IDENTICAL] if any_identical(changes) else lines


def any_identical(changes: Sequence[Change]) -> bool:
    return any(change.verdict == Verdict.IDENTICAL for change in changes)


def split_note(trials: Trials) -> str:
    return f"On the {trials.split} split{', as the mean of its tracks' if trials.tracks else ''}."
