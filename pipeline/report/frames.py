"""A study's changes and effects as data frames, for `run_study`."""

from statistics import fmean

import pandas as pd

from .changes import Change, changes_of, effects_of
from .results import ReportedStudy

_CHANGES = {
    "task": str,
    "variant": str,
    "metric": str,
    "mean": float,
    "change": float,
    "interval": object,
    "p": float,
    "verdict": str,
    "seeds_needed": float,
}
_EFFECTS = {"task": str, "term": str, "effect": float, "low": float, "high": float, "verdict": str}


def study_frames(study: ReportedStudy) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The frames `changes` and `effects` of a `StudyResult`. A test track has rows of its own, as the task `sts-5`."""
    tasks = study.tasks if study.manifest.kind == "variants" else {}
    splits = [(task, split) for task in tasks for split in [None, *tasks[task].tracks]]
    changes = [_change_row(one) for task, split in splits for one in changes_of(study, task, split)]
    effects = [_effect_row(one) for task, split in splits for one in effects_of(study, task, split)]
    return _frame(changes, _CHANGES), _frame(effects, _EFFECTS)


def _change_row(change: Change) -> list[object]:
    scores, judged = change.trials.scores(change.split, change.metric), change.judgement
    interval, p, seeds = (judged.interval[1:], judged.p, judged.seeds_needed) if judged else [None] * 3
    means = _mean(scores), _mean(change.by_seed)
    return [_task(change), change.variant, change.metric, *means, interval, p, change.verdict, seeds]


def _effect_row(effect: Change) -> list[object]:
    ends = effect.judgement.interval[1:] if effect.judgement else (None, None)
    return [_task(effect), effect.variant, _mean(effect.by_seed), *ends, effect.verdict]


def _task(change: Change) -> str:
    return change.task + change.split.removeprefix("test").removeprefix("dev")


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None


def _frame(rows: list[list[object]], columns: dict[str, type]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)
