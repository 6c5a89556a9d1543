"""`mpsim export`: a recorded trial, or another saved model, as a saved model or an ONNX graph."""

import logging
from pathlib import Path

import numpy as np

from mpsim.pipeline.core.errors import MemoryShortageError, UserError
from mpsim.pipeline.core.text import command
from mpsim.pipeline.data.corpora.download import downloaded_model
from mpsim.pipeline.data.task import Tables, Task
from mpsim.pipeline.sweep.rerun import replan
from mpsim.pipeline.systems.interface import Runtime, System
from mpsim.pipeline.systems.registry import load_weights
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import calibration_notes, task_seen_by, training_of
from mpsim.pipeline.trial.runtime import choose_runtime
from mpsim.pipeline.trial.weights import verify_checksums
from mpsim.pipeline.upgrade.workspaces import open_workspace
from mpsim.pipeline.workspace.inputs import InputRecord, warn_of_stale
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task, load_vectors
from mpsim.pipeline.workspace.system_copies import system_of

from .onnx.export import as_onnx
from .prepared import share_notes
from .progress import fit_with_progress
from .storage.contents import ModelContents, read_contents, trial_contents, write_contents
from .storage.description import DESCRIPTION, needs_tagger
from .storage.folder import check_destination

logger = logging.getLogger(__name__)

_CHECKED_PAIRS = 256
_TOLERANCE = 1e-3  # of the score range: devices round differently


def export(
    origin: str,
    out: Path,
    device: str,
    threads: int | None,
    *,
    bundle: bool,
    overwrite: bool,
    trust_code: bool,
    onnx: bool = False,
    int8: bool = False,
) -> None:
    """Save a model in `out`. `origin` is a saved model's folder, or else a trial's id or the start of one."""
    if int8 and not onnx:
        raise UserError("--int8 quantises an ONNX graph. Add --onnx.")
    check_destination(out, overwrite)
    device = "cpu" if onnx else device
    if (Path(origin) / DESCRIPTION).exists() or not origin.isalnum():
        contents = read_contents(Path(origin), choose_runtime(device, threads), trust_code=trust_code)
    else:
        workspace = open_workspace()
        record = Tracker(workspace).find(origin)
        # The thread count changes rounding, so only the recorded one gives the recorded scores.
        runtime = choose_runtime(device, threads or record.provenance.threads)
        contents = recorded_model(workspace, record, runtime)
    if onnx:
        contents = as_onnx(contents, choose_runtime(device, threads).threads, int8=int8)
    write_contents(contents, out, bundle=bundle, overwrite=overwrite)
    if int8:
        logger.info(f"For the cost on your own pairs: {command('mpsim', 'compare', origin, out)} FILE")


def recorded_model(workspace: Workspace, record: Record, runtime: Runtime) -> ModelContents:
    """A trial's model, from the weights that the sweep kept or else trained again."""
    trial = record.trial
    warn_of_stale(workspace, {trial.task: trial.inputs})
    task, spec = load_task(workspace, trial.task), system_of(workspace, trial)
    today, changes = replan(spec, trial, task)
    system = spec.build(trial.settings)
    # Kept weights outlive a change of code if they can show that they still give the recorded scores.
    usable = not changes or (today.inputs == trial.inputs and bool(record.result.predictions))
    seen = task_seen_by(system, trial, task)
    calibrated = _kept_model(system, workspace.weights / trial.id, record, seen, runtime) if usable else None
    if calibrated is None and changes:
        commit = f" (it ran at commit {record.provenance.commit})" if record.provenance.commit else ""
        raise UserError(
            f"Trial {trial.id} can't be made again here. Changed since it was recorded: {', '.join(changes)}. "
            f"Undo that{commit}, or run `mpsim rerun {trial.id}` and export the new trial."
        )
    if calibrated is None:
        record, calibrated = _train_again(system, record, task, runtime)
    return workspace_contents(workspace, task, record, calibrated)


def workspace_contents(workspace: Workspace, task: Task, record: Record, calibrated: CalibratedModel) -> ModelContents:
    """A trial's model, with the whole vectors and the tagger that the workspace gave it."""
    trial = record.trial
    spec = system_of(workspace, trial)
    system = spec.build(trial.settings)
    needs, seen = system.scoring_needs(), task_seen_by(system, trial, task)
    vectors = {name: load_vectors(workspace, task.name, name) for name in needs.tables}
    tagger = downloaded_model(workspace.raw) if needs_tagger(needs) else None
    notes = [f"The dev pairs are fold {trial.fold.index + 1} of {trial.fold.count}."] if trial.fold else []
    notes += share_notes(task, seen) + calibration_notes(trial, seen)
    return trial_contents(spec, record, calibrated, seen, vectors, tagger, _positive(workspace, task.name), notes)


def _positive(workspace: Workspace, task: str) -> str | None:
    """The label that meant yes when the task was prepared. params.yaml may have been edited since."""
    prepared = InputRecord.read(workspace.prepared / task)
    if prepared:
        return prepared.settings.get(f"tasks.{task}.positive")
    declared = load_params(workspace.params).known_tasks.get(task)
    return declared.positive if declared else None


def _kept_model(system: System, folder: Path, record: Record, task: Task, runtime: Runtime) -> CalibratedModel | None:
    """The model that the sweep kept, if it is whole and scores as recorded."""
    trial = record.trial
    if record.result.outcome != "finished" or not folder.is_dir():
        return None
    try:
        verify_checksums(folder)
        model = load_weights(system, folder, trial.target, runtime, trial.seed)
        calibrated = CalibratedModel(model, trial.target, record.result.calibration)
        _check_scores(calibrated, record, task, training_of(system, trial, task).tables)
    except MemoryShortageError:
        raise
    except (UserError, FloatingPointError) as error:
        logger.warning(f"The weights in {folder} are of no use. {error}")
        return None
    logger.info(f"Using the weights that the sweep kept of trial {trial.id}.")
    return calibrated


def _check_scores(calibrated: CalibratedModel, record: Record, task: Task, tables: Tables) -> None:
    for split, recorded in record.result.predictions.items():
        pairs = task.split(record.trial.fold)[1] if split == "dev" else task.test
        assert pairs is not None
        count = len(pairs) if task.target.kind == "retrieval" else _CHECKED_PAIRS  # a rank depends on all the pairs
        scores = calibrated.judged(pairs.take(range(min(len(pairs), count))), tables)
        if np.abs(scores - recorded[: len(scores)]).max() > _TOLERANCE * (task.target.high - task.target.low):
            raise UserError("They no longer give the recorded scores.")


def _train_again(system: System, recorded: Record, task: Task, runtime: Runtime) -> tuple[Record, CalibratedModel]:
    logger.info(f"Training trial {recorded.trial.id} again, as there are no weights of it to use.")
    record, calibrated = fit_with_progress(system, recorded.trial, task, runtime)
    if recorded.result.outcome == "finished" and record.result.predictions != recorded.result.predictions:
        logger.warning(
            "The scores are not exactly the recorded ones: another device or thread count rounds differently. "
            "The model card has this model's own results."
        )
    return record, calibrated
