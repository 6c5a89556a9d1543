"""Keep the leader in OUT while the search runs. At its end, retrain the winner and score the test pairs."""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.calibration import calibrate
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import Agreement, mean_over_tracks
from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables, Task
from mpsim.pipeline.sweep.schedule import Candidate, Schedule
from mpsim.pipeline.sweep.space import describe
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trained import calibration
from mpsim.pipeline.trained.baseline import fit_baseline, measure_baseline, reversal_problem
from mpsim.pipeline.trained.export import recorded_model, workspace_contents
from mpsim.pipeline.trained.storage.card import has_calibration_note
from mpsim.pipeline.trained.storage.contents import ModelContents, read_contents, write_contents
from mpsim.pipeline.trained.storage.description import History
from mpsim.pipeline.trained.train import fit_with_progress
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.runtime import choose_runtime
from mpsim.pipeline.trial.trial import Trial, plan_trial
from mpsim.pipeline.workspace.prepared import load_task

from .folder import TuningFolder
from .ranking import DevScore, RankedPoint, Ranking, held_out
from .task import TuningTask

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

    def __init__(self, tuning: TuningTask, folder: TuningFolder, positive: str | None) -> None:
        self._tuning, self._folder, self._positive = tuning, folder, positive

    def is_ranked(self, schedule: Schedule) -> bool:
        """Whether the search ranks the point of the model in OUT, so that only a better one can replace it."""
        saved = self._folder.saved
        assert saved is not None
        alike = (each for each in schedule.ranking if each.jobs[0].trial.system == saved.system)
        return any(self._holds(each.jobs[0].id) or self._is_retrained(each) for each in alike)

    def reversal_problem(self, leader: RankedPoint) -> str | None:
        """Why the leader must not be saved, if it is worse than chance."""
        task, parts = self._tuning.task, []
        for record in leader.records:
            scores, pairs = np.array(record.result.predictions["dev"]), held_out(task, record.trial.fold)
            parts.append(kind_of(task.target).agreement(scores, pairs.gold, pairs.groups))
        return reversal_problem(task, Agreement.pooled(parts), None, self._positive)

    def keep(self, ranking: Ranking, schedule: Schedule) -> None:
        """After a trial: save the leader, and delete the weights that can no longer win."""
        if ranking.best:
            self._save_trial(ranking.best[0])
        self._folder.drop_weights({each.jobs[0].id for each in schedule.ranking} - {each.id for each in ranking.best})
        self._folder.update()

    def finish(self, leader: RankedPoint, baseline: DevScore, retrain: bool, bundle: bool) -> History:
        """Save the winner for good, and return what its card tells."""
        runtime = choose_runtime("auto", None)
        if self._tuning.retrains and not (retrain or self._is_retrained(leader.candidate)):
            logger.info("There is no time to retrain the winner with the held-out pairs, so it is saved as it is.")
        if self._is_retrained(leader.candidate) or (self._holds(leader.id) and not retrain):
            contents = read_contents(self._folder.out, runtime, trust_code=False)
        elif retrain:
            contents = self._retrained(leader, baseline, runtime)
        else:
            contents = recorded_model(self._folder.workspace, leader.records[0], runtime)
        contents = self._tested(self._calibrated(contents, leader, runtime))
        self._folder.save(contents, bundle=bundle)
        return contents.description.history

    @cached_property
    def _task(self) -> Task:
        return load_task(self._folder.workspace, self._tuning.task.name)

    @cached_property
    def _whole(self) -> Task:
        """The task with every pair of the training file to learn from."""
        train, dev = self._task.train, self._task.dev
        if dev is not None:
            groups = train.groups and dev.groups and [*train.groups, *dev.groups]
            train = Pairs([*train.a, *dev.a], [*train.b, *dev.b], np.concatenate([train.gold, dev.gold]), groups)
        return replace(self._task, train=train, dev=None)

    def _save_trial(self, leader: RankedPoint) -> None:
        """Save the leader's trial, unless OUT has a better model: its own, or one that learnt from every fold."""
        saved, record = self._folder.saved, leader.records[0]
        weights = self._folder.workspace.weights / leader.id
        if self._holds(leader.id) or self._is_retrained(leader.candidate) or not weights.is_dir():
            return
        if saved and self._tuning.folds and "dev" not in saved.history.pairs:
            return
        if self.reversal_problem(leader):
            return
        if record.result.calibration and self._tuning.folds:  # a fold's trial has no dev pairs to calibrate on
            margins = np.concatenate(list(map(calibration.held_out_margins, leader.records)))
            pooled = calibrate(margins, calibration.held_out_labels(leader.records, self._task))
            record = record.model_copy(update={"result": record.result.model_copy(update={"calibration": pooled})})
        calibrated = CalibratedModel(_KeptWeights(weights), record.trial.target, record.result.calibration)
        contents = workspace_contents(self._folder.workspace, self._task, record, calibrated)
        with logger_level(write_contents.__module__, logging.WARNING):
            self._folder.save(_with(contents, notes=[*contents.description.history.notes, self._choice(leader)]))
        score = f"{self._tuning.objective} {leader.dev.score:.4f}"
        logger.info(f"The best so far, saved in {self._folder.out}: {leader.contender.name}, with {score}.")

    def _holds(self, trial_id: str) -> bool:
        return (saved := self._folder.saved) is not None and saved.history.trial_id == trial_id

    def _is_retrained(self, candidate: Candidate) -> bool:
        return self._tuning.retrains and self._holds(self._retraining(candidate).id)

    def _retraining(self, candidate: Candidate) -> Trial:
        job = candidate.jobs[0]
        return plan_trial(job.system, job.trial.settings, self._whole, seed=job.trial.seed)

    def _retrained(self, leader: RankedPoint, baseline: DevScore, runtime: Runtime) -> ModelContents:
        logger.info(f"Retraining the winner on all {len(self._whole.train):,} pairs.")
        trial, system = self._retraining(leader.candidate), leader.candidate.jobs[0].system
        record, calibrated = fit_with_progress(system.build(trial.settings), trial, self._whole, runtime)
        contents = workspace_contents(self._folder.workspace, self._whole, record, calibrated)
        note = "It was then retrained on all the pairs. The dev figures are from before that."
        dev = {"metrics": {"dev": leader.dev.metrics}, "baseline": {"dev": baseline.metrics}}
        confusion = self._dev_confusion(calibrated, leader)
        return _with(contents, notes=[self._choice(leader), note], confusion=confusion, **dev)

    def _dev_confusion(self, calibrated: CalibratedModel, leader: RankedPoint) -> dict[str, list[list[int]]]:
        """With classes, the sum over all that the leader's trials held out."""
        parts = [
            calibrated.confusion(np.array(record.result.predictions["dev"]), held_out(self._task, record.trial.fold))
            for record in leader.records
        ]
        return {"dev": np.sum(np.array(parts), axis=0).tolist()} if parts[0] else {}

    def _calibrated(self, contents: ModelContents, leader: RankedPoint, runtime: Runtime) -> ModelContents:
        """A binary model, calibrated on all that its point held out, and on folds too if that is too little."""
        history, task = contents.description.history, self._task
        if contents.calibrated.calibration is None or has_calibration_note(history):
            return contents
        job, records = leader.candidate.jobs[0], leader.records
        if not self._tuning.folds:
            records = records + calibration.train_folds(job.system, job.trial, task, runtime)
        model, note = calibration.recalibrated(contents.calibrated, contents.tables, records, task)
        on_dev = [
            model.evaluate(model.scores_of(calibration.held_out_margins(each)), held_out(task, each.trial.fold))
            for each in leader.records
        ]
        # Test metrics that an earlier command measured were those of another threshold.
        tested = {
            digest: {trial: metrics for trial, metrics in by_trial.items() if trial != history.trial_id}
            for digest, by_trial in self._folder.state.tested.items()
        }
        self._folder.update(tested=tested)
        description = contents.description.model_copy(update={"calibration": model.calibration})
        contents = replace(contents, calibrated=model, description=description)
        return _with(contents, metrics={"dev": mean_over_tracks(on_dev)}, notes=[*history.notes, note])

    def _tested(self, contents: ModelContents) -> ModelContents:
        """With its scores on the test pairs. A model is scored on them once, however many commands ask."""
        if (test := self._tuning.test) is None:
            return contents
        history, tested = contents.description.history, self._folder.state.tested
        digest = value_digest([[each.text for each in test.sentences], test.gold.tolist(), *(test.groups or ())])
        # The state keeps only metrics, so a matrix that came with other test pairs goes.
        is_current = history.metrics.get("test") == tested.get(digest, {}).get(history.trial_id)
        confusion = {split: counts for split, counts in history.confusion.items() if is_current or split != "test"}
        if history.trial_id not in (earlier := tested.get(digest, {})):
            if earlier:
                logger.warning(
                    f"These test pairs have now scored {len(earlier) + 1} winners of this tuning. They chose none, "
                    "but if you stop once their figure is good, it is too high."
                )
            logger.info(f"Scoring the {len(test):,} test pairs.")
            scores = contents.calibrated.score(test, contents.tables)
            metrics = contents.calibrated.evaluate(scores, test)
            if counts := contents.calibrated.confusion(scores, test):
                confusion["test"] = counts
            self._folder.update(tested=tested | {digest: earlier | {history.trial_id: metrics}})
        trivial = measure_baseline(fit_baseline(self._task.target, self._task.train), test)
        return _with(
            contents,
            metrics=history.metrics | {"test": self._folder.state.tested[digest][history.trial_id]},
            baseline=history.baseline | {"test": trivial},
            confusion=confusion,
            pairs=history.pairs | {"test": len(test)},
        )

    def _choice(self, leader: RankedPoint) -> str:
        tuning = self._tuning
        return (
            f"mpsim tune chose this model ({describe(leader.candidate.point)}) by its {tuning.objective} on "
            f"{tuning.ranked_on}, so its dev figures lean high."
        )


def _with(contents: ModelContents, **history: Any) -> ModelContents:
    description = contents.description
    changed = description.model_copy(update={"history": description.history.model_copy(update=history)})
    return replace(contents, description=changed)
