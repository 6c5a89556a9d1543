"""Why trials that a study has recorded before must run again."""

from collections import Counter, defaultdict

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.trial.identity import system_code, vector_code
from mpsim.pipeline.trial.trial import Trial, computing_classes, differences

from .plan import Job
from .schedule import Schedule

_MOST_FILES = 5


def rerun_reasons(schedule: Schedule) -> list[str]:
    """A line for each cause. Trials that are simply new need none."""
    plan, restarts = schedule.plan, schedule.sampling and not schedule.jobs
    if not (schedule.queue or restarts):
        return []
    recorded, planned = schedule.storage.tracker.read_study(plan.name, strict=False), {job.id for job in schedule.jobs}
    outdated = defaultdict(list)
    for trial_id in sorted(recorded.keys() - planned):
        outdated[_place(recorded[trial_id].trial)].append(recorded[trial_id].trial)

    def cause(job: Job) -> str:
        if record := recorded.get(job.id):
            return f"the last attempt ended {record.result.outcome.replace('_', ' ')}"
        searched = {f"the setting {key}" for key in plan.space if restarts}
        found = (
            [each for each in differences(old, job.trial) if each not in searched]
            for old in outdated[_place(job.trial)]
        )
        nearest = min(found, key=len, default=[])
        return f"of a change in {', '.join(nearest)}{_edits(job, schedule, nearest)}" if nearest else ""

    if restarts:
        return [f"The search starts again, because {text}." for text in [cause(plan.extreme_jobs[0])] if text]
    causes = Counter((job.system.name, text) for job in schedule.queue if (text := cause(job)))
    return [
        f"{counted(count, 'trial')} of {name} must run again, because {text}." for (name, text), count in causes.items()
    ]


def _place(trial: Trial) -> tuple[object, ...]:
    return trial.system, trial.task, trial.seed, trial.fold, trial.final


def _edits(job: Job, schedule: Schedule, changes: list[str]) -> str:
    """If the code has changed, which of mpsim's files differ from those that were vouched for."""
    tables = job.system.build(job.trial.settings).needs().tables
    vectors = vector_code(job.system, computing_classes(schedule.plan.tasks[job.trial.task], tables))
    files = sorted({*system_code(job.system).edited, *vectors.edited})
    if not files or not any("the code" in change for change in changes):
        return ""
    listed = ", ".join(files[:_MOST_FILES]) + ", ..." * (len(files) > _MOST_FILES)
    return f" (edited: {listed}). If no result changes, `make vouch` keeps the recorded trials"
