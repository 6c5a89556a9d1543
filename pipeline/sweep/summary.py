"""A study's state and results in words and tables."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.text import duration, table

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
    tables = [_ranking_rows(schedule) if schedule.ranking else [], trial_rows(schedule, schedule.finals)]
    return "\n\n".join(table(rows) for rows in tables if rows)


def _ranking_rows(schedule: Schedule) -> list[list[str]]:
    """The best points and, with a second objective, all that are on the Pareto front."""
    plan, front, second = schedule.plan, schedule.front, schedule.plan.study.second_objective
    shown = {rank: one for rank, one in enumerate(schedule.ranking, 1) if rank <= _TOP or one in front}
    keys = [key for key in plan.varied_keys if any(key in one.point for one in shown.values())]
    judged, seeds = f"{plan.study.folds}-fold" if plan.study.folds else "dev", len(plan.study.ranked_seeds)
    objective = f"{judged} {plan.objective}" + f" ({seeds} seeds)" * (seeds > 1)
    rows = [["rank", objective, *([second, "Pareto front"] if second else []), *keys, "trial"]]
    for rank, one in shown.items():
        trade = [_figure(one.second_score), "yes" if one in front else ""] if second else []
        values = [spaces.show(one.point[key]) if key in one.point else "-" for key in keys]
        rows.append([str(rank), f"{one.score:.4f}", *trade, *values, one.jobs[0].id])
    return rows


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 10 else f"{value:.4f}"


def trial_rows(schedule: Schedule, jobs: Sequence[Job]) -> list[list[str]]:
    return [[job.id, job.label, outcome(schedule, job)] for job in jobs]
