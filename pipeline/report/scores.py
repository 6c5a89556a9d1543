"""Scores over seeds, and how a table's cell shows them."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from ...model.metrics import headline
from .exports import Run, records_of

MISSING = "missing"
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
    return next((headline(record.trial.target) for record in records_of(runs)), None)


def metrics_of(runs: Sequence[Run], split: str) -> list[str]:
    """The metrics that judge these runs, in the order of the tables."""
    found = {metric for run in runs for metric in run.metrics(split)} - {MAJORITY}
    return [metric for metric in _TITLES if metric in found] + sorted(found - _TITLES.keys())


def split_of(runs: Sequence[Run]) -> str:
    """`test`, unless these runs were scored on held-out pairs alone."""
    return "dev" if metrics_of(runs, "dev") and not metrics_of(runs, "test") else "test"


def by_seed(runs: Sequence[Run], split: str, metric: str) -> dict[int, float]:
    """A score, averaged over any folds, for each seed whose runs all have one."""
    folds = defaultdict(list)
    for run in runs:
        folds[run.entry.seed].append(run.metrics(split))
    return {
        seed: fmean(fold[metric] for fold in scored)
        for seed, scored in folds.items()
        if all(metric in fold for fold in scored)
    }


def seed_count(runs: Sequence[Run]) -> int:
    return len({run.entry.seed for run in runs})


def score_text(metric: str, value: float) -> str:
    return f"{value:.2%}" if metric in _PERCENTAGES else f"{value:.4f}"


def score_cell(runs: Sequence[Run], split: str, metric: str) -> str:
    scores = list(by_seed(runs, split, metric).values())
    if not scores:
        return absence(runs)
    return score_text(metric, fmean(scores)) + _over_seeds(metric, scores, seed_count(runs))


def change_cell(runs: Sequence[Run], baseline: Sequence[Run], split: str, metric: str) -> str:
    """The change from the baseline, seed by seed: a seed that either side lacks is left out of both."""
    after, before = by_seed(runs, split, metric), by_seed(baseline, split, metric)
    changes = [after[seed] - before[seed] for seed in after if seed in before]
    if not changes:
        return MISSING if after else absence(runs)
    return _size(metric, fmean(changes), sign="+z") + _over_seeds(metric, changes, seed_count(runs))


def change_title(metric: str) -> str:
    return metric_title(metric) + (", in points" if metric in _PERCENTAGES else "")


def absence(runs: Sequence[Run]) -> str:
    """Why these runs give no number."""
    outcomes = sorted({record.result.outcome for record in records_of(runs)} - {"finished"})
    return ", ".join(outcomes).replace("_", " ") or MISSING


def _size(metric: str, value: float, sign: str = "") -> str:
    return f"{100 * value:{sign}.2f}" if metric in _PERCENTAGES else f"{value:{sign}.4f}"


def _over_seeds(metric: str, values: Sequence[float], planned: int) -> str:
    spread = f" ± {_size(metric, stdev(values))}" if len(values) > 1 else ""
    return spread + (f" ({len(values)} of {planned} seeds)" if len(values) < planned else "")
