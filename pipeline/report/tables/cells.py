"""How metrics are named and their scores written."""

from collections.abc import Sequence
from statistics import fmean, stdev

from mpsim.model.tasks.metrics import MAJORITY, METRICS, metric_named
from mpsim.pipeline.core.text import one_line

from ..changes import TOO_FEW_SEEDS, Change
from ..derived import NOT_DERIVED, DerivedStatistics
from ..formats.page import Cell, Unplanned
from ..trials import Trials

NO_FIGURE = "–"


def metric_title(metric: str) -> str:
    return metric_named(metric).title


def change_title(metric: str) -> str:
    return metric_title(metric) + (", in points" if _in_percent(metric) else "")


def title_with_unit(metric: str) -> str:
    return metric_title(metric) + (" in %" if _in_percent(metric) else "")


def shown_metrics(trials: Trials) -> list[str]:
    """The metrics that judge these trials, in the order of the tables."""
    found = trials.metrics(trials.split) - {MAJORITY}
    return [metric for metric in METRICS if metric in found] + sorted(found - METRICS.keys())


def score_text(metric: str, value: float) -> str:
    return f"{value:.2%}" if _in_percent(metric) else f"{value:.4f}"


def size_text(metric: str, value: float, sign: str = "", digits: int | None = None) -> str:
    """A difference or a spread, which for a percentage is in points. `digits` is its number of decimals."""
    scale, usual = (100, 2) if _in_percent(metric) else (1, 4)
    return f"{scale * value:{sign}.{usual if digits is None else digits}f}"


def p_text(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


def margin_text(metric: str, margin: float) -> str:
    if not _in_percent(metric):
        return f"±{margin:g}"
    return "±1 point" if 100 * margin == 1 else f"±{100 * margin:g} points"


def score_cell(trials: Trials, split: str, metric: str) -> Cell:
    """A score as its mean ± standard deviation over seeds, or else the reason why there is none.

    Args:
        trials: One variant's trials on one task, as `study.select` gives them.
        split: `dev`, `test`, or a track such as `test-5`.
        metric: Its name in the records, such as `pearson`.
    """
    return mean_cell(trials, metric, trials.scores(split, metric))


def mean_cell(trials: Trials, metric: str, scores: Sequence[float]) -> Cell:
    """The `score_cell` of some trials, given their score with each seed."""
    if not scores:
        return Cell(trials.absence) if trials else Unplanned()
    return Cell(score_text(metric, fmean(scores)) + _over_seeds(metric, scores, trials), trials.finished.ids)


def bare_score_cell(trials: Trials, split: str, metric: str, digits: int | None) -> Cell:
    """A `score_cell` with so many decimals, under a heading that has the unit."""
    scores = trials.scores(split, metric)
    if not scores:
        return Cell(trials.absence if trials and not trials.finished else NO_FIGURE)
    mean = size_text(metric, fmean(scores), "z", digits)
    return Cell(mean + _over_seeds(metric, scores, trials, digits), trials.finished.ids)


def change_cell(change: Change) -> Cell:
    if not change.by_seed:
        return Cell(change.verdict)
    mean = size_text(change.metric, fmean(change.by_seed), sign="+z")
    return Cell(mean + _over_seeds(change.metric, change.by_seed, change.trials), change.compared)


def ensemble_cell(derived: DerivedStatistics, trials: Trials, metric: str) -> Cell:
    if len(trials.finished) < 2:
        return Cell(TOO_FEW_SEEDS if trials.finished else trials.absence)
    ensemble = derived.ensemble(trials)
    return Cell(score_text(metric, ensemble.metrics[metric]), trials.finished.ids) if ensemble else Cell(NOT_DERIVED)


def confusion_rows(classes: Sequence[str], counts: Sequence[Sequence[int]]) -> list[list[str]]:
    """A header of the predicted classes, and a row for each true one."""
    names = list(map(one_line, classes))
    rows = [[name, *(f"{count:,}" for count in row)] for name, row in zip(names, counts, strict=True)]
    return [["True class", *(f"Predicted {name}" for name in names)], *rows]


def _in_percent(metric: str) -> bool:
    return metric_named(metric).unit == "percent"


def _over_seeds(metric: str, values: Sequence[float], planned: Trials, digits: int | None = None) -> str:
    spread = f" ± {size_text(metric, stdev(values), digits=digits)}" if len(values) > 1 else ""
    return spread + (f" ({len(values)} of {planned.seed_count} seeds)" if len(values) < planned.seed_count else "")
