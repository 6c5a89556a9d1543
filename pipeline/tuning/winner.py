"""Keep the leader in OUT while the search runs. At its end, retrain the winner and score the test pairs."""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.calibration import calibrate
from mpsim.model.tasks.kinds import Floats, kind_of
from mpsim.model.tasks.metrics import Agreement, mean_over_tracks
from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.stats.ranking import Candidate, Ranking
from mpsim.pipeline.sweep.space import describe
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system, is_file_name
from mpsim.pipeline.trained.baseline import fit_baseline, measure_baseline, reversal_problem
from mpsim.pipeline.trained.export import recorded_model, workspace_contents
from mpsim.pipeline.trained.precision import PRECISION_NOTE, for_precision
from mpsim.pipeline.trained.progress import fit_with_progress
from mpsim.pipeline.trained.storage.card import has_calibration_note
from mpsim.pipeline.trained.storage.contents import ModelContents, read_contents, write_contents
from mpsim.pipeline.trained.storage.description import History
from mpsim.pipeline.trial.calibrated import (
    CALIBRATION_NOTE,
    CalibratedModel,
    HeldOut,
    calibrate_model,
    calibration_folds,
    calibration_note,
    held_out_labels,
)
from mpsim.pipeline.trial.run import held_out_margins
from mpsim.pipeline.trial.runtime import choose_runtime
from mpsim.pipeline.trial.trial import Trial, plan_trial
from mpsim.pipeline.workspace.prepared import load_task

from .folder import TuningFolder
from .learners import best_of_each, learner_of
from .task import TuningTask, predictions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _KeptWeights:
    """A model that can only be saved. Loading it would hold up the search, which the same process drives."""

    folder: Path

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))


class Winner:
    """The model in OUT."""

    def __init__(self, tuning: TuningTask, folder: TuningFolder) -> None:
        self._tuning, self._folder = tuning, folder
        self._task = load_task(folder.workspace, tuning.task.name)
        # Each new spec would have its source files digested again.
        self._find_system = cache(lambda name: find_system(name, folder.workspace.root))
        train, dev = self._task.train, self._task.dev
        if dev is not None:
            groups = train.groups and dev.groups and [*train.groups, *dev.groups]
            train = Pairs([*train.a, *dev.a], [*train.b, *dev.b], np.concatenate([train.gold, dev.gold]), groups)
        self._whole = replace(self._task, train=train, dev=None)  # what the winner is retrained on

    def is_among(self, ranking: Ranking) -> bool:
        """Whether the model in OUT has a score in the ranking, so that only a better one can replace it."""
        return any(self._holds(each.id) or self._is_retrained(each) for each in ranking.scored)

    def reversal_problem(self, leader: Candidate) -> str | None:
        """Why the leader must not be saved, if it is worse than chance."""
        parts = [
            kind_of(self._task.target).agreement(scores, pairs.gold, pairs.groups)
            for scores, pairs in zip(predictions(leader), self._tuning.held_out, strict=True)
        ]
        return reversal_problem(self._task, Agreement.pooled(parts), None, self._tuning.positive)

    def keep(self, ranking: Ranking) -> None:
        """Save the leader, and delete the weights of all but each learner's best."""
        if ranking.best:
            self._save_trial(ranking.best)
        for trial_id in {each.id for each in ranking.scored} - {each.id for each in best_of_each(ranking).values()}:
            shutil.rmtree(self._folder.workspace.weights / trial_id, ignore_errors=True)
        self._folder.update()

    def finish(self, leader: Candidate, *, retrain: bool, bundle: bool) -> History:
        """Save the winner for good, and return what its card tells."""
        runtime, is_retrained = choose_runtime("auto", None), self._is_retrained(leader)
        if self._tuning.retrains and not (retrain or is_retrained):
            logger.info("There is no time to retrain the winner with the held-out pairs, so it is saved as it is.")
        if is_retrained or (self._holds(leader.id) and not retrain):
            contents = read_contents(self._folder.out, runtime, trust_code=is_file_name(leader.point["system"]))
        elif retrain:
            contents = self._retrained(leader, runtime)
        else:
            contents = recorded_model(self._folder.workspace, leader.records[0], runtime)
        contents = self._tested(self._calibrated(contents, leader, runtime))
        self._folder.save(contents, bundle=bundle)
        return contents.description.history

    def _save_trial(self, leader: Candidate) -> None:
        """Save the leader's trial, unless OUT has a better model: its own, or one that learnt from every fold."""
        tuning, saved, record = self._tuning, self._folder.saved, leader.records[0]
        weights = self._folder.workspace.weights / leader.id
        if self._holds(leader.id) or self._is_retrained(leader) or not weights.is_dir():
            return
        if (saved and tuning.folds and "dev" not in saved.history.pairs) or self.reversal_problem(leader):
            return
        model = CalibratedModel(_KeptWeights(weights), record.trial.target, record.result.calibration)
        notes = [self._choice(leader)]
        if model.calibration:
            held_out = HeldOut(np.concatenate(_margins(leader)), held_out_labels(self._task, tuning.folds))
            # A fold's trial has no dev pairs to calibrate on.
            model = replace(model, calibration=calibrate(*held_out) if tuning.folds else model.calibration)
            if precision := self._folder.state.precision:
                model, note, _ = for_precision(replace(model, held_out=held_out), precision)
                notes.append(note)
            result = record.result.model_copy(update={"calibration": model.calibration})
            record = record.model_copy(update={"result": result})
        contents = workspace_contents(self._folder.workspace, self._task, record, model)
        with logger_level(write_contents.__module__, logging.WARNING):
            self._folder.save(contents.with_history(notes=[*contents.description.history.notes, *notes]))
        name, score = learner_of(leader.point).name, f"{tuning.objective} {leader.score:.4f}"
        logger.info(" ".join([f"The best so far, saved in {self._folder.out}: {name}, with {score}.", *notes[1:]]))

    def _holds(self, trial_id: str) -> bool:
        saved = self._folder.saved
        return saved is not None and saved.history.trial_id == trial_id

    def _is_retrained(self, candidate: Candidate) -> bool:
        return self._tuning.retrains and self._holds(self._retraining(candidate).id)

    def _retraining(self, candidate: Candidate) -> Trial:
        trial = candidate.records[0].trial
        return plan_trial(self._find_system(trial.system), trial.settings, self._whole, seed=trial.seed)

    def _retrained(self, leader: Candidate, runtime: Runtime) -> ModelContents:
        logger.info(f"Retraining the winner on all {len(self._whole.train):,} pairs.")
        tuning, trial = self._tuning, self._retraining(leader)
        record, model = fit_with_progress(
            self._find_system(trial.system).build(trial.settings), trial, self._whole, runtime
        )
        confusions = list(map(model.confusion, predictions(leader), tuning.held_out))
        return workspace_contents(self._folder.workspace, self._whole, record, model).with_history(
            notes=[
                self._choice(leader),
                "It was then retrained on all the pairs. The dev figures are from before that.",
            ],
            metrics={"dev": tuning.dev_score(leader).metrics},
            baseline={"dev": tuning.baseline_score().metrics},
            confusion={"dev": np.array(confusions).sum(axis=0).tolist()} if confusions[0] else {},
        )

    def _calibrated(self, contents: ModelContents, leader: Candidate, runtime: Runtime) -> ModelContents:
        """A binary model, calibrated as `mpsim train` does it, or else on the folds that ranked it."""
        history, task, model = contents.description.history, self._task, contents.calibrated
        precision = self._folder.state.precision
        if model.calibration is None or (has_calibration_note(history) and not precision):
            return contents
        folds, on_dev = self._tuning.folds or calibration_folds(task), _margins(leader)
        margins = np.concatenate(on_dev)
        if not self._tuning.folds:
            trial = leader.records[0].trial
            margins = held_out_margins(model.model, contents.system.build(trial.settings), trial, task, folds, runtime)
        model = calibrate_model(model, task, contents.tables, margins, held_out_labels(task, folds))
        notes = [note for note in history.notes if not note.startswith((CALIBRATION_NOTE, PRECISION_NOTE))]
        notes.append(calibration_note(task, folds))
        logger.info(notes[-1])
        if precision:
            model, note, level = for_precision(model, precision)
            notes.append(note)
            logger.log(level, note)
        metrics = mean_over_tracks(list(map(model.measure, map(model.scores_of, on_dev), self._tuning.held_out)))
        if model.calibration == contents.calibrated.calibration and has_calibration_note(history):
            return contents.with_history(notes=notes)
        # Test metrics that an earlier command measured were those of another threshold.
        for by_trial in self._folder.state.tested.values():
            by_trial.pop(history.trial_id, None)
        description = contents.description.model_copy(update={"calibration": model.calibration})
        contents = replace(contents, calibrated=model, description=description)
        return contents.with_history(metrics={"dev": metrics}, notes=notes)

    def _tested(self, contents: ModelContents) -> ModelContents:
        """The model with its scores on the test pairs. It is scored on them once, however many commands ask."""
        test, history, tested = self._tuning.test, contents.description.history, self._folder.state.tested
        if test is None:
            return contents
        digest = value_digest([[each.text for each in test.sentences], test.gold.tolist(), *(test.groups or ())])
        earlier = tested.get(digest, {})
        metrics, confusion = earlier.get(history.trial_id), dict(history.confusion)
        if metrics != history.metrics.get("test"):  # the matrix came with other test pairs
            confusion.pop("test", None)
        if metrics is None:
            if earlier:
                logger.warning(
                    f"These test pairs have now scored {len(earlier) + 1} winners of this tuning. They chose none, "
                    "but if you stop once their figure is good, it is too high."
                )
            logger.info(f"Scoring the {len(test):,} test pairs.")
            scores = contents.calibrated.judged(test, contents.tables)
            metrics, counts = contents.calibrated.measure(scores, test), contents.calibrated.confusion(scores, test)
            if counts:
                confusion["test"] = counts
            self._folder.update(tested=tested | {digest: earlier | {history.trial_id: metrics}})
        trivial = measure_baseline(fit_baseline(self._task.target, self._task.train), test)
        return contents.with_history(
            metrics=history.metrics | {"test": metrics},
            baseline=history.baseline | {"test": trivial},
            confusion=confusion,
            pairs=history.pairs | {"test": len(test)},
        )

    def _choice(self, leader: Candidate) -> str:
        return (
            f"mpsim tune chose this model ({describe(leader.point)}) by its {self._tuning.objective} on "
            f"{self._tuning.ranked_on}, so its dev figures lean high."
        )


def _margins(candidate: Candidate) -> list[Floats]:
    """What each of a binary candidate's trials gave its held-out pairs, before its calibration."""
    results = [record.result for record in candidate.records]
    return [each.calibration.margins(each.predictions["dev"]) for each in results if each.calibration]
