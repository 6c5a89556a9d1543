"""A study's state and results in words and tables."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.display import duration, table

from . import space as spaces
from .design import Design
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
    outcomes = Counter(record.result.outcome_in_words for record in schedule.records.values())
    return state_line(schedule.plan, outcomes, len(schedule.queue), schedule.unplanned, schedule.sampling_seconds)


def state_line(design: Design, outcomes: Counter[str], queued: int, unplanned: float, search_seconds: float) -> str:
    """Scripts read this line, so it has the name that they gave, even where `--set` keeps results under another."""
    others = (f"{count} {name}" for name, count in sorted(outcomes.items()) if name != "finished")
    parts = [f"{outcomes['finished']} finished", *others, f"{queued} to run"]
    if math.isinf(unplanned):
        parts.append(f"then {duration(search_seconds)} of searching")
    elif unplanned:
        parts.append(f"up to {unplanned:.0f} more to be chosen")
    return f"{design.source.stem if isinstance(design.source, Path) else design.source.name}: {', '.join(parts)}"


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
        blocks.append(table(trial_rows(schedule, schedule.finals)))
    return "\n\n".join(blocks)


def trial_rows(schedule: Schedule, jobs: Sequence[Job]) -> list[list[str]]:
    return [[job.id, job.label, outcome(schedule, job)] for job in jobs]
