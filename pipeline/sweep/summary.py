"""A study's state and results in words and tables, for standard output."""

import math
import shutil
from collections import Counter
from collections.abc import Sequence

from ...model.metrics import headline
from ..display import duration, size, table
from ..workspace import Workspace
from . import space as spaces
from .agenda import Agenda
from .allowance import allowed_cores
from .plan import Job

_TOP = 10
_RECORD_BYTES = 100_000
_CHECKPOINT_COPIES = 6  # the weights and Adam's two moments, twice while the file is replaced


def outcome(agenda: Agenda, job: Job) -> str:
    if job.id in agenda.failures:
        return "failed"
    if job.id not in agenda.records:
        return "to run"
    result = agenda.records[job.id].result
    if result.outcome == "pruned":
        return f"pruned at epoch {len(result.curve)}"
    if result.outcome != "finished":
        return result.outcome.replace("_", " ")
    metric = agenda.plan.study.objective or headline(job.trial.target)
    splits = [split for split in ("dev", "test") if metric in result.metrics.get(split, {})]
    scores = [f"{split} {metric} {result.metrics[split][metric]:.4f}" for split in splits]
    return ", ".join(scores) or "finished"


def state(agenda: Agenda) -> str:
    """One line: what is done, and what is not."""
    counts = Counter(record.result.outcome.replace("_", " ") for record in agenda.records.values())
    parts = [f"{counts.pop('finished', 0)} finished", *(f"{count} {name}" for name, count in sorted(counts.items()))]
    parts.append(f"{len(agenda.queue)} to run")
    if math.isinf(agenda.unplanned):
        parts.append(f"then {duration(agenda.seconds_to_draw)} of searching")
    elif agenda.unplanned:
        parts.append(f"up to {agenda.unplanned:.0f} more to be chosen")
    return f"{agenda.plan.name}: {', '.join(parts)}"


def results(agenda: Agenda) -> str:
    """The best points, and the final runs."""
    plan, blocks = agenda.plan, []
    if ranking := agenda.ranking[:_TOP]:
        judged = f"{plan.study.folds}-fold" if plan.study.folds else "dev"
        rows = [
            [str(rank), f"{best.score:.4f}", *map(spaces.show, best.point.values()), best.jobs[0].id]
            for rank, best in enumerate(ranking, 1)
        ]
        blocks.append(table([["rank", f"{judged} {plan.objective}", *plan.space, "trial"], *rows]))
    if agenda.finals:
        blocks.append(listing(agenda, agenda.finals))
    return "\n\n".join(blocks)


def listing(agenda: Agenda, jobs: Sequence[Job]) -> str:
    return table([[job.id, job.label, outcome(agenda, job)] for job in jobs])


def disk_needed(agenda: Agenda, jobs: int | None) -> tuple[int, int]:
    """Bytes that the rest of the study keeps, and bytes of checkpoints while `jobs` trials run."""
    plan, queue = agenda.plan, agenda.queue
    unplanned = int(min(agenda.unplanned, plan.study.max_trials))
    largest = largest_weights(agenda)
    kept = sum(job.weight_bytes for job in queue if job.keeps_weights) + _RECORD_BYTES * (len(queue) + unplanned)
    kept += len(plan.study.seeds) * largest if unplanned else 0
    at_once = min(jobs or max(1, allowed_cores() // plan.study.resources.cpus), len(queue) + unplanned)
    return kept, at_once * largest * _CHECKPOINT_COPIES


def largest_weights(agenda: Agenda) -> int:
    possible = [*agenda.queue, *(agenda.plan.landmark_jobs if agenda.unplanned else [])]
    return max((job.weight_bytes for job in possible), default=0)


def disk(workspace: Workspace, agenda: Agenda, jobs: int | None) -> str:
    kept, passing = disk_needed(agenda, jobs)
    return (
        f"Disk: about {size(kept)} for weights and records, and up to {size(passing)} for checkpoints meanwhile; "
        f"{size(shutil.disk_usage(workspace.root).free)} is free."
    )
