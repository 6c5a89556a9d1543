"""Scores over seeds, and how a table's cell shows them."""

from collections.abc import Sequence
from statistics import fmean, stdev

from mpsim.model.tasks.kinds import kind_of

from .derived import NOT_DERIVED, Derived, finished
from .exports import Run, records_of
from .page import Cell

MISSING = "missing"
NO_FIGURE = "–"
_TITLES = {
    "accuracy": "Accuracy",
    "f1": "F1",
    "pearson": "Pearson's r",
    "spearman": "Spearman's ρ",
    "mse": "MSE",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
}
_PERCENTAGES = frozenset({"accuracy", "f1", "majority_accuracy"})
MAJORITY = "majority_accuracy"


def metric_title(metric: str) -> str:
    return _TITLES.get(metric, metric)


def headline_of(runs: Sequence[Run]) -> str | None:
    """None if no run is recorded."""
    return next((kind_of(record.trial.target).headline for record in records_of(runs)), None)


def metrics_of(runs: Sequence[Run], split: str) -> list[str]:
    """The metrics that judge these runs, in the order of the tables."""
    found = {metric for run in runs for metric in run.metrics(split)} - {MAJORITY}
    return [metric for metric in _TITLES if metric in found] + sorted(found - _TITLES.keys())


def split_of(runs: Sequence[Run]) -> str:
    """`test`, unless these runs were scored on held-out pairs alone."""
    return "dev" if metrics_of(runs, "dev") and not metrics_of(runs, "test") else "test"


def scores_of(runs: Sequence[Run], split: str, metric: str) -> list[float]:
    """One for each seed that has it."""
    return [scores[metric] for run in runs if metric in (scores := run.metrics(split))]


def ids_of(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(run.entry.trial_id for run in runs))


def seed_count(runs: Sequence[Run]) -> int:
    return len({run.entry.seed for run in runs})


def score_text(metric: str, value: float) -> str:
    return f"{value:.2%}" if metric in _PERCENTAGES else f"{value:.4f}"


def score_cell(runs: Sequence[Run], split: str, metric: str) -> Cell:
    if not (scores := scores_of(runs, split, metric)):
        return Cell(absence(runs))
    text = score_text(metric, fmean(scores)) + over_seeds(metric, scores, seed_count(runs))
    return Cell(text, ids_of(finished(runs)))


def ensemble_cell(derived: Derived, runs: Sequence[Run], metric: str) -> Cell:
    if len(members := finished(runs)) < 2:
        return Cell("too few seeds" if members else absence(runs))
    if not (ensemble := derived.ensemble(runs)):
        return Cell(NOT_DERIVED)
    return Cell(score_text(metric, ensemble.metrics[metric]), ids_of(members))


def change_title(metric: str) -> str:
    return metric_title(metric) + (", in points" if metric in _PERCENTAGES else "")


def absence(runs: Sequence[Run]) -> str:
    """Why these runs give no number."""
    outcomes = sorted({record.result.outcome for record in records_of(runs)} - {"finished"})
    return ", ".join(outcomes).replace("_", " ") or MISSING


def size_text(metric: str, value: float, sign: str = "") -> str:
    return f"{100 * value:{sign}.2f}" if metric in _PERCENTAGES else f"{value:{sign}.4f}"


def over_seeds(metric: str, values: Sequence[float], planned: int) -> str:
    spread = f" ± {size_text(metric, stdev(values))}" if len(values) > 1 else ""
    return spread + (f" ({len(values)} of {planned} seeds)" if len(values) < planned else "")
