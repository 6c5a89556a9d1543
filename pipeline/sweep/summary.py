"""What a sweep tells its user: how far the study is, what mpsim chose, why trials run again, and the results."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, safe_name
from mpsim.pipeline.core.text import command, counted, duration, table
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.embeddings.coverage import training_warnings
from mpsim.pipeline.stats.ranking import direction
from mpsim.pipeline.systems.registry import unused_settings
from mpsim.pipeline.trial.identity import system_code, vector_code
from mpsim.pipeline.trial.manifest import SYSTEM, Manifest
from mpsim.pipeline.trial.trial import Trial, computing_classes, differences

from . import space as spaces
from .estimate import CostModel
from .manifests import manifest_files
from .plan import Job, Plan
from .schedule import Schedule
from .study import study_name

logger = logging.getLogger(__name__)

_TOP = 10  # configurations or variants to name
_MOST_FILES = 5


def announce(schedule: Schedule) -> None:
    """Log what a user should know before the trials run."""
    plan = schedule.plan
    log_warnings(plan)
    logger.info(state(schedule))
    if plan.part.set:
        logger.info(f"With these settings it is the study {plan.name}.")
    for line in (*choices(plan), *rerun_reasons(schedule)):
        logger.info(line)


def state(schedule: Schedule) -> str:
    """A line on what is done and what is left. Scripts read it, so it has the name that they gave, even with --set."""
    outcomes = Counter(record.result.outcome_in_words for record in schedule.records.values())
    others = [f"{count} {name}" for name, count in sorted(outcomes.items()) if name != "finished"]
    counts = [f"{outcomes['finished']} finished", *others, f"{len(schedule.queue)} to run"]
    later, seeds = [], schedule.plan.study.seeds
    if math.isinf(schedule.points_left):
        later.append(f"{duration(schedule.sampling_seconds)} of searching")
    elif schedule.points_left:
        later.append(f"up to {counted(int(schedule.points_left), 'configuration')} to try")
    if schedule.unplanned and seeds:
        later.append(f"{counted(len(seeds), 'final run')} of the best configuration")
    line = f"{study_name(schedule.plan.source)}: {', '.join(counts)}"
    return f"{line}, then {' and '.join(later)}" if later else line


def seconds_left(schedule: Schedule, costs: CostModel, slots: int, done: Mapping[Job, float]) -> float:
    """How long the rest of a study takes, with `slots` trials at a time. `done` has the running trials' fractions."""
    jobs = [*schedule.running.values(), *schedule.queue]
    times = [(1 - done.get(job, 0)) * costs.seconds(job.trial) for job in jobs]
    seconds = max([sum(times) / slots, *times])
    if schedule.unplanned:  # the rest of a search, and then its winner's runs
        usual = fmean(costs.seconds(job.trial) for job in schedule.plan.extreme_jobs)
        finals = len(schedule.plan.study.seeds)
        seconds += min((schedule.unplanned - finals) * usual / slots, schedule.sampling_seconds)
        seconds += math.ceil(finals / slots) * usual
    return seconds


def log_warnings(plan: Plan) -> None:
    # A variant on an absent task is no error: tables.yaml must run without the paper's tasks.
    for name, variant in (plan.study.variants or {}).items():
        if name in plan.part.variants or not plan.part.variants:
            for task in sorted(set(variant.tasks or ()) - plan.params.known_tasks.keys()):
                logger.info(f"Skipping {name} on '{task}', which is no task of params.yaml.")
    for line in warnings(plan):
        logger.warning(line)


def warnings(plan: Plan) -> list[str]:
    """A line for each setting that has no effect, and for each task whose words the embeddings hardly know."""
    lines = [f"{plan.where}: {text}" for text in _unused_settings(plan)]
    for name, task in plan.tasks.items():
        read = sorted({table for each in plan.ready if each.task == name for table in each.tables})
        lines += [f"{name}: {text}" for text in training_warnings(task.train, {key: task.tables[key] for key in read})]
    for system in plan.systems.values():
        lines += [f"params.yaml: {text}" for _, text in plan.params.without_effect(system, plan.task_names)]
    return list(dict.fromkeys(lines))


def choices(plan: Plan) -> list[str]:
    """A line for a fraction of the factors' combinations, and for each setting that mpsim chose to suit a task's data.

    The latter names the variants if only some get it.
    """
    variants: dict[tuple[str, str], set[str]] = defaultdict(set)
    chosen: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in plan.ready:
        if plan.params.adapts(each.task):
            variants[each.task, each.system.name].add(each.variant)
            for choice in plan.resolve(each).choices:
                chosen[each.task, each.system.name, str(choice)].append(each.variant)
    lines = []
    if (count := len(plan.study.variants or ())) < (whole := 2 ** len(plan.study.factors or ())) and plan.study.factors:
        lines.append(f"A balanced {count} of the {whole:,} combinations run. The report says what that confounds.")
    for (task, system, text), names in chosen.items():
        some = ", ".join(names) if len(names) <= _TOP else counted(len(names), "variant")
        only = "" if set(names) == variants[task, system] else f" ({some})"
        lines.append(f"{task}, {system}{only}: {text}")
    return lines


def _unused_settings(plan: Plan) -> Iterator[str]:
    """The study's own settings must act on some trial, and a variant's on some of its own.

    Points and combinations count together, since one setting may well switch another off.
    """
    together = plan.space or plan.study.factors
    for name, system in {each.system.name: each.system for each in plan.configurations}.items():
        group = [each for each in plan.configurations if each.system.name == name]
        given = merge(*(plan.study.by_task.get(each.task, {}) for each in group), plan.study.set)
        if plan.part.variants:  # those that are left out may use the rest
            given = plan.part.set
        given = merge(given, *(each.changes for each in group if together))
        if plan.space:  # each section of `set` is for the systems that read it
            theirs = {section for other in plan.systems.values() for section in other.sections} - set(system.sections)
            given = {section: values for section, values in given.items() if section not in theirs}
        yield from unused_settings(system, given, [each.settings for each in group], name)
        for variant, changes in {each.variant: each.changes for each in group if not together}.items():
            settings = [each.settings for each in group if each.variant == variant]
            yield from unused_settings(system, changes, settings, f"{name}, in the variant {variant},")


def rerun_reasons(schedule: Schedule) -> list[str]:
    """A line for each reason why recorded trials must run again. Trials that are simply new need none."""
    plan, restarts = schedule.plan, schedule.sampling and not schedule.jobs
    if not (schedule.queue or restarts):
        return []
    recorded = plan.recorded
    if not recorded:
        return _hint_at_exports(schedule)
    outdated = defaultdict(list)
    for trial_id in sorted(recorded.keys() - {job.id for job in schedule.jobs}):
        outdated[_run_of(recorded[trial_id].trial)].append(recorded[trial_id].trial)
    variants = _recorded_variants(schedule) if outdated else {}
    searched = plan.varied_keys if restarts else []

    def cause(job: Job) -> str:
        if not job.has_id:
            return ""
        if job.id in recorded:
            return f"the last attempt ended {recorded[job.id].result.outcome_in_words}"
        # One variant's trial is no earlier version of another's.
        earlier = [old for old in outdated[_run_of(job.trial)] if variants.get(old.id, job.variant) == job.variant]
        changes = [[each for each in differences(old, job.trial) if each.key not in searched] for old in earlier]
        fewest = min(changes, key=len, default=[])
        if not fewest:
            return ""
        in_code = any(each.field == "code" or each.key == "vector_code" for each in fewest)
        return f"of a change in {', '.join(map(str, fewest))}{_edited_files(job, plan) if in_code else ''}"

    if restarts:
        reason = cause(plan.extreme_jobs[0])
        return [f"The search starts again, because {reason}."] if reason else []
    causes = Counter((job.system.name, cause(job)) for job in schedule.queue)
    return [
        f"{counted(count, 'trial')} of {system} must run again, because {reason}."
        for (system, reason), count in causes.items()
        if reason
    ]


def _hint_at_exports(schedule: Schedule) -> list[str]:
    """A clone has no store, but may have the records in reports/."""
    reports, files = schedule.plan.workspace.reports, manifest_files(schedule.plan.workspace, schedule.plan.name)
    manifests = (read_stored(Manifest, file, "Delete it.") for file in (files.exported, files.apart) if file.exists())
    listed = {entry.trial_id for manifest in manifests for entry in manifest.entries}
    count = sum(job.id in listed for job in schedule.queue)
    if not count:
        return []
    return [f"{reports} has {count:,} of these. To take them and train less: {command('mpsim', 'import', reports)}"]


def _recorded_variants(schedule: Schedule) -> dict[str, str]:
    """The variant of each of the study's recorded trials, if the study still has that variant."""
    with suppress(UserError):  # MLflow is away
        recorded = schedule.tracker.studies().get(safe_name(schedule.plan.name), {})
        return {trial_id: name for trial_id, name in recorded.items() if name in (schedule.plan.study.variants or ())}
    return {}


def _run_of(trial: Trial) -> tuple[object, ...]:
    return trial.system, trial.task, trial.seed, trial.fold, trial.final


def _edited_files(job: Job, plan: Plan) -> str:
    """Which of mpsim's files differ from those that were vouched for."""
    tables = job.system.build(job.trial.settings).needs().tables
    vectors = vector_code(job.system, computing_classes(plan.tasks[job.trial.task], tables))
    files = sorted({*system_code(job.system).edited, *vectors.edited})
    if not files:
        return ""
    listed = files if len(files) <= _MOST_FILES else [*files[:_MOST_FILES], "..."]
    return f" (edited: {', '.join(listed)}). If no result changes, `make vouch` keeps the recorded trials"


def results(schedule: Schedule) -> str:
    """The tables of the best configurations and of the final runs."""
    tables = [_ranking_rows(schedule) if schedule.ranking.best else [], trial_rows(schedule, schedule.finals)]
    return "\n\n".join(table(rows) for rows in tables if rows)


def trial_rows(schedule: Schedule, jobs: Sequence[Job]) -> list[list[str]]:
    return [[job.id if job.has_id else "(not prepared)", job.label, outcome(schedule, job)] for job in jobs]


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


def _ranking_rows(schedule: Schedule) -> list[list[str]]:
    """The best configurations and, with a second objective, all that are on the Pareto front."""
    plan, front, second = schedule.plan, schedule.ranking.front, schedule.plan.study.second_objective
    shown = {rank: one for rank, one in enumerate(schedule.ranking.scored, 1) if rank <= _TOP or one in front}
    keys = [key for key in plan.varied_keys if any(key in one.point for one in shown.values())]
    objective = f"{plan.study.folds}-fold {plan.objective}" if plan.study.folds else f"dev {plan.objective}"
    if len(plan.study.ranked_seeds) > 1:
        objective += f" ({len(plan.study.ranked_seeds)} seeds)"
    rows = [["rank", objective, *([second, "Pareto front"] if second else []), *keys, "trial"]]
    for rank, one in shown.items():
        trade = [_figure(one.second_score), "yes" if one in front else ""] if second else []
        values = [spaces.show(one.point[key]) if key in one.point else "-" for key in keys]
        rows.append([str(rank), f"{one.score:.4f}", *trade, *values, one.id])
    return rows


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.4f}"


def best_trial(schedule: Schedule) -> tuple[Job, dict[str, Any]] | tuple[None, None]:
    """The best trial, and what its point or variant sets, with the `system` that a point names."""
    best = schedule.ranking.best
    if best:
        job = next(job for job in schedule.jobs if job.id == best.id)
        return job, ({SYSTEM: best.point[SYSTEM]} if SYSTEM in best.point else {}) | spaces.settings_at(best.point)
    variants = schedule.plan.study.variants or {}
    winner = _best_of_variants(schedule) if variants else None
    return (winner, flatten(merge(variants[winner.variant].set))) if winner else (None, None)


def _best_of_variants(schedule: Schedule) -> Job | None:
    """The best seed of the variant with the best mean dev score.

    The rivals are the variants of the task that has the most. Every task on which all of them ran counts.
    """
    scores: dict[Job, float] = {}
    variants: dict[str, set[str]] = defaultdict(set)
    for job in schedule.jobs:
        metric = kind_of(job.trial.target).headline
        score = schedule.records[job.id].result.metrics.get("dev", {}).get(metric)
        if score is not None:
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
