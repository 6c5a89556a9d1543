"""Train a recorded trial again, in this process."""

import logging

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import choose_device
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.runtime import provenance
from mpsim.pipeline.trial.trial import Trial, differences, plan_trial
from mpsim.pipeline.workspace.inputs import refuse_stale
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task
from mpsim.pipeline.workspace.system_copies import system_of

logger = logging.getLogger(__name__)

_STUDY = "rerun"


def rerun(workspace: Workspace, trial_id: str) -> tuple[TrialResult, TrialResult]:
    """Return the recorded result and the new one. A finished record is never replaced."""
    tracker = Tracker(workspace)
    recorded = tracker.find(trial_id)
    old = recorded.trial
    task = load_task(workspace, old.task)
    spec = system_of(workspace, old)
    trial, changes = replan(spec, old, task)
    if changes:
        # The recorded trial needs the data as it was. A new one must not be made from data that is out of date.
        refuse_stale(workspace, load_params(workspace.params), {old.task: old.inputs})
        origin = f" (commit {recorded.provenance.commit})" if recorded.provenance.commit else ""
        logger.warning(
            f"Changed since {old.id} was recorded{origin}: {', '.join(changes)}. "
            f"This run is therefore another trial, {trial.id}, and its results may differ."
        )

    device = choose_device("cpu" if recorded.provenance.device.startswith("cpu") else "auto")
    runtime = Runtime(device=device, threads=recorded.provenance.threads or 1, on_epoch=_log_epoch)
    system = spec.build(trial.settings)
    result, _ = run_trial(system, trial, task, runtime)
    if changes or recorded.result.outcome != "finished":
        record = Record(trial=trial, result=result, provenance=provenance(system, task, runtime))
        tracker.record(record, study=_STUDY, variant=_STUDY)
        tracker.flush()
    if result.outcome != "finished":
        raise UserError(f"Trial {trial.id} ended {result.outcome_in_words}: {result.problem}")
    return recorded.result, result


def replan(system: SystemSpec, old: Trial, task: Task) -> tuple[Trial, list[str]]:
    """The same trial with today's code and inputs, and in words what has changed."""
    settings = system.resolve(old.settings, f"trial {old.id}")
    trial = plan_trial(system, settings, task, seed=old.seed, fold=old.fold, final=old.final)
    return trial, list(map(str, differences(old, trial)))


def _log_epoch(epoch: dict[str, float]) -> None:
    logger.info("  ".join(f"{name} {value:.4g}" for name, value in epoch.items()))
