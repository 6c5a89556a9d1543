"""A study's state and results in words and tables."""

import math
from collections import Counter
from collections.abc import Sequence

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.display import duration, table

from . import space as spaces
from .plan import Job
from .schedule import Schedule

_TOP = 10


def outcome(schedule: Schedule, job: Job) -> str:
    """A trial's scores, or why it has none."""
    if job.id in schedule.failures:
        return "failed"
    if job.id not in schedule.records:
        return "to run"
    result = schedule.records[job.id].result
    if result.outcome == "pruned":
        return f"pruned at epoch {len(result.curve)}"
    if result.outcome != "finished":
        return result.outcome_in_words
    metric = schedule.plan.study.objective or kind_of(job.trial.target).headline
    splits = [split for split in ("dev", "test") if metric in result.metrics.get(split, {})]
    scores = [f"{split} {metric} {result.metrics[split][metric]:.4f}" for split in splits]
    return ", ".join(scores) or "finished"


def state(schedule: Schedule) -> str:
    """One line: what is done, and what is not."""
    counts = Counter(record.result.outcome_in_words for record in schedule.records.values())
    parts = [f"{counts.pop('finished', 0)} finished", *(f"{count} {name}" for name, count in sorted(counts.items()))]
    parts.append(f"{len(schedule.queue)} to run")
    if math.isinf(schedule.unplanned):
        parts.append(f"then {duration(schedule.sampling_seconds)} of searching")
    elif schedule.unplanned:
        parts.append(f"up to {schedule.unplanned:.0f} more to be chosen")
    return f"{schedule.plan.name}: {', '.join(parts)}"


def results(schedule: Schedule) -> str:
    """The best points, and the final runs."""
    plan, blocks = schedule.plan, []
    if ranking := schedule.ranking[:_TOP]:
        judged = f"{plan.study.folds}-fold" if plan.study.folds else "dev"
        rows = [
            [str(rank), f"{best.score:.4f}", *map(spaces.show, best.point.values()), best.jobs[0].id]
            for rank, best in enumerate(ranking, 1)
        ]
        blocks.append(table([["rank", f"{judged} {plan.objective}", *plan.space, "trial"], *rows]))
    if schedule.finals:
        blocks.append(listing(schedule, schedule.finals))
    return "\n\n".join(blocks)


def listing(schedule: Schedule, jobs: Sequence[Job]) -> str:
    return table([[job.id, job.label, outcome(schedule, job)] for job in jobs])
