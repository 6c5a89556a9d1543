"""The best trial of a study that has run, by dev pairs or folds."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.stats.ranking import direction
from mpsim.pipeline.trial.manifest import SYSTEM

from .plan import Job
from .schedule import Schedule
from .space import settings_at


def best_trial(schedule: Schedule) -> tuple[Job, dict[str, Any]] | tuple[None, None]:
    """The best trial, and what its point or variant sets, with the `system` that a point names."""
    if ranking := schedule.ranking:
        point = ranking[0].point
        return ranking[0].jobs[0], ({SYSTEM: point[SYSTEM]} if SYSTEM in point else {}) | settings_at(point)
    if (variants := schedule.plan.study.variants) and (job := _best_of_variants(schedule)):
        return job, flatten(merge(variants[job.variant].set))
    return None, None


def _best_of_variants(schedule: Schedule) -> Job | None:
    """The best seed of the variant with the best mean dev score.

    The rivals are the variants of the task that has the most. Every task on which all of them ran counts.
    """
    scores: dict[Job, float] = {}
    variants: dict[str, set[str]] = defaultdict(set)
    for job in schedule.jobs:
        metric = kind_of(job.trial.target).headline
        if (score := schedule.records[job.id].result.metrics.get("dev", {}).get(metric)) is not None:
            scores[job] = direction(metric) * score
            variants[job.trial.task].add(job.variant)
    if not scores:
        return None
    task = max(variants, key=lambda name: len(variants[name]))
    rivals: dict[str, list[Job]] = defaultdict(list)
    for job in scores:
        if variants[job.trial.task] == variants[task]:
            rivals[job.variant].append(job)
    winner = max(rivals.values(), key=lambda jobs: fmean(scores[job] for job in jobs))
    return max((job for job in winner if job.trial.task == task), key=scores.__getitem__)
