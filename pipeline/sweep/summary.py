"""A study's state and results in words and tables, for standard output."""

import math
import shutil
from collections import Counter
from collections.abc import Sequence

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.display import duration, size, table
from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.workspace.paths import Workspace

from . import space as spaces
from .plan import Job
from .schedule import Schedule

_TOP = 10
_RECORD_BYTES = 100_000
_CHECKPOINT_COPIES = 6  # the weights and Adam's two moments, twice while the file is replaced


def outcome(schedule: Schedule, job: Job) -> str:
    if job.id in schedule.failures:
        return "failed"
    if job.id not in schedule.records:
        return "to run"
    result = schedule.records[job.id].result
    if result.outcome == "pruned":
        return f"pruned at epoch {len(result.curve)}"
    if result.outcome != "finished":
        return result.outcome.replace("_", " ")
    metric = schedule.plan.study.objective or kind_of(job.trial.target).headline
    splits = [split for split in ("dev", "test") if metric in result.metrics.get(split, {})]
    scores = [f"{split} {metric} {result.metrics[split][metric]:.4f}" for split in splits]
    return ", ".join(scores) or "finished"


def state(schedule: Schedule) -> str:
    """One line: what is done, and what is not."""
    counts = Counter(record.result.outcome.replace("_", " ") for record in schedule.records.values())
    parts = [f"{counts.pop('finished', 0)} finished", *(f"{count} {name}" for name, count in sorted(counts.items()))]
    parts.append(f"{len(schedule.queue)} to run")
    if math.isinf(schedule.unplanned):
        parts.append(f"then {duration(schedule.seconds_to_draw)} of searching")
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


def disk_needed(schedule: Schedule, jobs: int | None) -> tuple[int, int]:
    """Bytes that the rest of the study keeps, and bytes of checkpoints while `jobs` trials run."""
    plan, queue = schedule.plan, schedule.queue
    unplanned = int(min(schedule.unplanned, plan.study.max_trials))
    largest = largest_weights(schedule)
    kept = sum(job.weight_bytes for job in queue if job.keeps_weights) + _RECORD_BYTES * (len(queue) + unplanned)
    kept += len(plan.study.seeds) * largest if unplanned else 0
    at_once = min(jobs or max(1, allowed_cores() // plan.study.resources.cpus), len(queue) + unplanned)
    return kept, at_once * largest * _CHECKPOINT_COPIES


def largest_weights(schedule: Schedule) -> int:
    possible = [*schedule.queue, *(schedule.plan.landmark_jobs if schedule.unplanned else [])]
    return max((job.weight_bytes for job in possible), default=0)


def disk(workspace: Workspace, schedule: Schedule, jobs: int | None) -> str:
    kept, passing = disk_needed(schedule, jobs)
    return (
        f"Disk: about {size(kept)} for weights and records, and up to {size(passing)} for checkpoints meanwhile; "
        f"{size(shutil.disk_usage(workspace.root).free)} is free."
    )
