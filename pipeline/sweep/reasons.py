"""Why trials that a study has recorded before must run again."""

from collections import Counter, defaultdict
from contextlib import suppress

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, safe_name
from mpsim.pipeline.core.text import command, counted
from mpsim.pipeline.trial.identity import system_code, vector_code
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.trial import Trial, computing_classes, differences

from .manifest_files import manifest_files
from .plan import Job, Plan
from .schedule import Schedule

_MOST_FILES = 5


def rerun_reasons(schedule: Schedule) -> list[str]:
    """A line for each cause. Trials that are simply new need none."""
    plan, restarts = schedule.plan, schedule.sampling and not schedule.jobs
    if not (schedule.queue or restarts):
        return []
    recorded, planned = schedule.storage.tracker.read_study(plan.name, strict=False), {job.id for job in schedule.jobs}
    if not recorded:
        return _exported(schedule)
    outdated, owners = defaultdict(list), _variants(schedule) if recorded.keys() - planned else {}
    for trial_id in sorted(recorded.keys() - planned):
        outdated[_place(recorded[trial_id].trial)].append(recorded[trial_id].trial)

    def cause(job: Job) -> str:
        if record := recorded.get(job.id):
            return f"the last attempt ended {record.result.outcome_in_words}"
        earlier = (old for old in outdated[_place(job.trial)] if owners.get(old.id, job.variant) == job.variant)
        found = (differences(old, job.trial) for old in earlier)
        searched = plan.varied_keys if restarts else []
        nearest = min(([each for each in some if each.key not in searched] for some in found), key=len, default=[])
        in_code = any(each.field == "code" or each.key == "vector_code" for each in nearest)
        return f"of a change in {', '.join(map(str, nearest))}{_edits(job, plan) if in_code else ''}" if nearest else ""

    if restarts:
        return [f"The search starts again, because {text}." for text in [cause(plan.extreme_jobs[0])] if text]
    causes = Counter((job.system.name, text) for job in schedule.queue if (text := cause(job)))
    return [
        f"{counted(count, 'trial')} of {name} must run again, because {text}." for (name, text), count in causes.items()
    ]


def _exported(schedule: Schedule) -> list[str]:
    """A clone has no store, but may have the records in reports/."""
    reports, files = schedule.plan.workspace.reports, manifest_files(schedule.plan.workspace, schedule.plan.name)
    manifests = (read_stored(Manifest, file, "Delete it.") for file in (files.exported, files.apart) if file.exists())
    listed = {entry.trial_id for manifest in manifests for entry in manifest.entries}
    if not (count := sum(job.id in listed for job in schedule.queue)):
        return []
    return [f"{reports} has {count:,} of these. To take them and train less: {command('mpsim', 'import', reports)}"]


def _variants(schedule: Schedule) -> dict[str, str]:
    """The variant of each recorded trial, since one variant's trial is no earlier version of another's."""
    with suppress(UserError):  # MLflow is away
        recorded = schedule.storage.tracker.studies().get(safe_name(schedule.plan.name), {})
        return {trial_id: name for trial_id, name in recorded.items() if name in (schedule.plan.whole.variants or ())}
    return {}


def _place(trial: Trial) -> tuple[object, ...]:
    return trial.system, trial.task, trial.seed, trial.fold, trial.final


def _edits(job: Job, plan: Plan) -> str:
    """Which of mpsim's files differ from those that were vouched for."""
    tables = job.system.build(job.trial.settings).needs().tables
    vectors = vector_code(job.system, computing_classes(plan.tasks[job.trial.task], tables))
    files = sorted({*system_code(job.system).edited, *vectors.edited})
    if not files:
        return ""
    listed = ", ".join(files[:_MOST_FILES]) + ", ..." * (len(files) > _MOST_FILES)
    return f" (edited: {listed}). If no result changes, `make vouch` keeps the recorded trials"
