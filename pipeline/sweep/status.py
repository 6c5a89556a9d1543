"""How far studies are, for `mpsim status` and `mpsim sweep --dry-run`.

This writes nothing and takes no lock, so it works beside a running sweep, and before any data is prepared.
"""

from contextlib import suppress
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, duration, table
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from . import disk, summary
from .estimate import CostModel
from .lock import current_driver
from .manifests import check_name
from .plan import Plan
from .schedule import Schedule
from .stages import lacks_its_tasks
from .study import InlineStudy

_RAY_SECONDS = 20  # to start
_STEP_SECONDS = 8  # for a step of preparation
_TAGGING_SECONDS = 8e-3  # for a training pair


def status(workspace: Workspace, study: Path | InlineStudy | None = None) -> str:
    """One study's state and results or, by default, the state of each that `dvc repro` runs or that has begun."""
    tracker = Tracker(workspace)
    tracker.check()
    if study:
        schedule = _schedule(Plan(workspace, study, tracker=tracker), retry=False)
        lines = [_state(schedule), summary.results(schedule)]
    else:
        lines = _states(workspace, tracker)
    driver, waiting = current_driver(workspace), tracker.waiting()
    if driver:
        lines.append(f"Running now: {driver}")
    if waiting:
        lines.append(f"{waiting} record(s) wait on disk for MLflow. Any sweep passes them on.")
    return "\n".join(lines).strip() or "No study has run here. Start one: mpsim sweep STUDY.yaml"


def dry_run(plan: Plan, max_concurrent: int | None = None, *, in_process: bool = False) -> str:
    """List a study's trials, and say what a sweep would prepare and choose, and how long it would take."""
    plan.preparation.check()
    schedule = _schedule(plan, retry=True)
    summary.log_warnings(plan)
    slots = 1 if in_process else plan.study.resources.local_slots(max_concurrent)
    lines = [
        table(summary.trial_rows(schedule, schedule.jobs)),
        _state(schedule),
        *summary.choices(plan),
        *summary.rerun_reasons(schedule),
        f"To prepare first: {plan.preparation}." if plan.preparation else str(disk.estimate(schedule, slots)),
        _time(schedule, slots, start_seconds=0 if in_process else _RAY_SECONDS),
    ]
    return "\n".join(line for line in lines if line)


def _schedule(plan: Plan, *, retry: bool) -> Schedule:
    check_name(plan.workspace, plan.name, plan.source)
    plan.check_data()
    return Schedule(plan, retry=retry)


def _state(schedule: Schedule) -> str:
    """The study's counts, which leave out the variants that wait for a search, and a line for each of those."""
    return "\n  ".join([summary.state(schedule), *schedule.plan.waiting.values()])


def _time(schedule: Schedule, slots: int, start_seconds: float) -> str:
    plan = schedule.plan
    jobs = [*schedule.queue, *(plan.extreme_jobs if schedule.unplanned else ())]
    if not jobs:
        return ""
    costs = CostModel(plan.sizes, (plan.recorded | schedule.records).values())  # outdated trials tell of time too
    seconds = start_seconds + summary.seconds_left(schedule, costs, slots, done={})
    timed = all(costs.has_timed(job.trial) for job in jobs)
    basis = "from this study's records" if timed else "a rough guess for a CPU, which may be 3 times off"
    text = f"Time: about {duration(seconds)} with {counted(slots, 'trial')} at a time ({basis})"
    if plan.preparation:
        tasks, tables = plan.preparation.tasks, plan.preparation.tables
        tagging = _TAGGING_SECONDS * sum(plan.sizes[task].pairs for task in tasks)
        preparing = tagging + _STEP_SECONDS * (len(tasks) + len(tables))
        text += f", after about {duration(preparing)} of preparing, and any downloads"
    return f"{text}."


def _states(workspace: Workspace, tracker: Tracker) -> list[str]:
    """A line for each study: its state, or what is wrong with it."""
    params = load_params(workspace.params)
    files = [*workspace.manifests.glob("*.json"), *workspace.journals.glob("*.json")]
    begun = sorted(file.stem for file in files if workspace.study_file(file.stem).exists())
    lines = []
    for name in dict.fromkeys([*params.studies, *begun, *_imported(workspace, tracker)]):
        try:
            plan = Plan(workspace, workspace.study_file(name), tracker=tracker)
            lines.append(_state(_schedule(plan, retry=False)))
        except UserError as error:
            if not lacks_its_tasks(workspace, params, name):
                lines.append(f"{name}: {error}")
    return lines


def _imported(workspace: Workspace, tracker: Tracker) -> list[str]:
    """The studies in sweeps/ that have records, but for those whose trials' ids would take an encoder's download."""
    try:
        recorded = tracker.studies()
    except UserError:  # MLflow is away
        return []
    names = []
    for file in sorted(workspace.study_files.values()):
        if safe_name(file.stem) in recorded:
            with suppress(UserError):
                reads = Plan(workspace, file, tracker=tracker).reads
                if not any(tables.intersection(ENCODERS) for tables in reads.values()):
                    names.append(file.stem)
    return names
