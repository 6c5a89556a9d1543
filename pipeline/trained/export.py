"""`mpsim export`: a recorded trial, or another saved model, as a saved model."""

import logging
from pathlib import Path

import numpy as np

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.sweep.rerun import replan
from mpsim.pipeline.systems import find_system
from mpsim.pipeline.systems.interface import Model, Runtime
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.fitted import Fitted
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import training_of
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_tagger, load_task, load_vectors

from .fitting import fit_with_progress
from .runtime import choose_runtime
from .storage.contents import open_contents
from .storage.description import DESCRIPTION, describe
from .storage.folder import check_destination
from .storage.needs import needs_tagger, scoring_needs
from .storage.save import save_model
from .storage.seen import fingerprints, load_seen

logger = logging.getLogger(__name__)

_CHECKED_PAIRS = 256
_TOLERANCE = 1e-3  # of the score range: devices round differently


def export(origin: str, out: Path, device: str, threads: int | None, *, bundle: bool, overwrite: bool) -> None:
    """`origin` is a saved model's folder, or else a trial's id or the start of one."""
    check_destination(out, overwrite)
    if (Path(origin) / DESCRIPTION).exists() or not origin.isalnum():
        saved, seen = open_contents(Path(origin), choose_runtime(device, threads)), load_seen(Path(origin))
        save_model(saved.fitted.model, saved.description, saved.tables, seen, out, bundle=bundle, overwrite=overwrite)
    else:
        record = Tracker(workspace := Workspace.find()).find(origin)
        # The thread count changes rounding, so only the recorded one gives the recorded scores.
        runtime = choose_runtime(device, threads or record.provenance.threads)
        _export_trial(workspace, record, out, runtime, bundle=bundle, overwrite=overwrite)


def _export_trial(
    workspace: Workspace, record: Record, out: Path, runtime: Runtime, *, bundle: bool, overwrite: bool
) -> None:
    trial = record.trial
    task = load_task(workspace, trial.task)
    today, changes = replan(trial, task)
    needs = scoring_needs(trial.system, trial.settings)
    vectors = {name: load_vectors(workspace, task.name, name) for name in needs.tables}
    # Kept weights outlive a change of code if they can show that they still give the recorded scores.
    usable = not changes or (today.inputs == trial.inputs and bool(record.result.predictions))
    model = _kept_model(workspace.weights / trial.id, record, task, runtime) if usable else None
    if model is None:
        if changes:
            commit = f" (it ran at commit {record.provenance.commit})" if record.provenance.commit else ""
            raise UserError(
                f"Trial {trial.id} can't be made again here. Changed since it was recorded: {', '.join(changes)}. "
                f"Undo that{commit}, or run `mpsim rerun {trial.id}` and export the new trial."
            )
        record, model = _train_again(record, task, runtime)

    train, held_out = task.split(trial.fold)
    splits = {"train": train, "dev": held_out, "test": task.test if trial.final else None}
    declared = load_params(workspace.params).tasks.get(task.name)
    description = describe(
        record,
        pairs={name: len(pairs) for name, pairs in splits.items() if pairs is not None},
        tables={name: each.source for name, each in vectors.items()},
        tagger=load_tagger(workspace) if needs_tagger(needs) else None,
        positive=declared.positive if declared else None,
        notes=[f"The dev pairs are fold {trial.fold.index + 1} of {trial.fold.count}."] if trial.fold else [],
    )
    tables = {name: each.table for name, each in vectors.items()}
    save_model(model, description, tables, fingerprints(train), out, bundle=bundle, overwrite=overwrite)


def _kept_model(folder: Path, record: Record, task: Task, runtime: Runtime) -> Model | None:
    """The model that the sweep kept, if it is whole and scores as recorded."""
    trial = record.trial
    if record.result.outcome != "finished" or not folder.is_dir():
        return None
    system = find_system(trial.system)
    try:
        model = system.load(folder, system.Settings.model_validate(trial.settings), trial.target, runtime)
        _check_scores(Fitted(model, trial.target, record.result.calibration), record, task)
    except (OSError, ValueError, FloatingPointError) as error:
        logger.warning(f"The weights in {folder} are of no use: {error}.")
        return None
    logger.info(f"Using the weights that the sweep kept of trial {trial.id}.")
    return model


def _check_scores(fitted: Fitted, record: Record, task: Task) -> None:
    training = training_of(record.trial, task)
    for split, recorded in record.result.predictions.items():
        pairs = training.dev if split == "dev" else task.test
        assert pairs is not None
        scores = fitted.score(pairs.take(range(min(len(pairs), _CHECKED_PAIRS))), training.tables)
        if np.abs(scores - recorded[: len(scores)]).max() > _TOLERANCE * (task.target.high - task.target.low):
            raise ValueError("they no longer give the recorded scores")


def _train_again(recorded: Record, task: Task, runtime: Runtime) -> tuple[Record, Model]:
    logger.info(f"Training trial {recorded.trial.id} again, as there are no weights of it to use.")
    record, fitted = fit_with_progress(recorded.trial, task, runtime)
    if recorded.result.outcome == "finished" and record.result.predictions != recorded.result.predictions:
        logger.warning(
            "The scores are not exactly the recorded ones: another device or thread count rounds differently. "
            "The model card has this model's own results."
        )
    return record, fitted.model
