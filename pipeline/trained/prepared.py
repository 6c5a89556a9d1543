"""A user's pairs with their vectors, and one training on them, by the steps that a study's trial takes."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.corpora.spacy_model import SpacyModel, model_folder, obtain_model
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.task import Tables, Task
from mpsim.pipeline.embeddings.build import FullEmbedding
from mpsim.pipeline.embeddings.coverage import training_warnings
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.checks import check_readable, check_size, without_pairs
from mpsim.pipeline.systems.fine_tuning import FineTuningSystem
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.network_system import NetworkSystem
from mpsim.pipeline.systems.share import SHARE
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import calibration_notes, task_seen_by
from mpsim.pipeline.trial.trial import plan_trial

from .baseline import reversal_problem
from .precision import check_binary, for_precision
from .progress import Stop, explaining_divergence, fit_with_progress
from .settings import TrainSettings
from .storage.contents import ModelContents, trial_contents
from .storage.description import needs_tagger

logger = logging.getLogger(__name__)

STOPPED_NOTE = "Ctrl-C stopped the training"


@dataclass(frozen=True)
class Prepared:
    """A task with all that a system reads of it. The `notes` go on the card of each model."""

    task: Task
    vectors: dict[str, FullEmbedding]
    tagger: SpacyModel | None
    positive: str | None
    precision: float | None
    notes: list[str]

    @classmethod
    def of(cls, raw: RawTask, given: TrainSettings, precision: float | None) -> Self:
        needs, pretrained = given.unresolved.needs(), _open_pretrained(given)
        tagger = obtain_model(given.params.download.source) if needs_tagger(needs) else None
        task = raw.prepare(model_folder(tagger) if tagger else None, needs.parse)
        if precision:
            check_binary(task)
        given.warn_of_unsuited(task)
        notes = logged(_describe_data(raw, task))

        vectors = {name: pretrained.get(name) or given.embedding(name, task.train) for name in needs.tables}
        tables = {name: each.table for name, each in vectors.items()}
        check_readable(given.unresolved, given.name, task.train, tables)
        _log_coverage(task, tables)
        return cls(replace(task.with_tables(tables), adapts=True), vectors, tagger, raw.positive, precision, notes)

    def train(
        self, given: TrainSettings, seed: int, runtime: Runtime, stop: Stop | None = None, *, checked: bool = True
    ) -> ModelContents:
        """Run a final trial. With a `stop`, Ctrl-C ends a network's training early, and the model is kept as it is.

        If `checked`, a model that is worse than chance is refused.
        """
        spec, task = given.system, self.task
        settings, choices = given.resolve(task)
        notes = self.notes + logged(map(str, choices))
        trial = plan_trial(spec, settings, task, seed=seed, final=True)
        system = spec.build(settings)
        seen = task_seen_by(system, trial, task)
        notes += logged(share_notes(task, seen))
        if stop and isinstance(system, NetworkSystem | FineTuningSystem):
            runtime = replace(runtime, on_progress=stop.step)
        with stop or Stop() as watched:
            record, model = fit_with_progress(system, trial, task, runtime)
        if checked:
            self._refuse_reversed(record, model, seen)
        if watched.share is None:
            notes += logged(calibration_notes(trial, seen))
        else:
            notes += logged([f"{STOPPED_NOTE} when {watched.share:.0%} of it was done."])
            trial = trial.model_copy(update={"inputs": trial.inputs | {"stopped": str(watched.share)}})

        scored = {name: (np.array(scores), task.splits[name]) for name, scores in record.result.predictions.items()}
        for split, (scores, pairs) in scored.items():
            notes += logged(model.diagnose(scores, pairs, f"the {split} pairs"), logging.WARNING)
        if self.precision:
            model, note, level = for_precision(model, self.precision)
            notes += logged([note], level)
        metrics = {name: model.measure(*scored[name]) for name in scored}
        result = record.result.model_copy(update={"calibration": model.calibration, "metrics": metrics})
        record = record.model_copy(update={"trial": trial, "result": result})
        return trial_contents(spec, record, model, seen, self.vectors, self.tagger, self.positive, notes)

    def _refuse_reversed(self, record: Record, model: CalibratedModel, task: Task) -> None:
        dev, on_dev, tables = task.dev, None, task.whole_tables
        if dev is not None:
            on_dev = model.kind.agreement(np.array(record.result.predictions["dev"]), dev.gold, dev.groups)
        with explaining_divergence():
            problem = reversal_problem(task, on_dev, lambda pairs: model.score(pairs, tables), self.positive)
        if problem:
            raise UserError(problem)


def logged(notes: Iterable[str], level: int = logging.INFO) -> list[str]:
    """Log these sentences, and return them for the model's card."""
    notes = list(notes)
    for note in notes:
        logger.log(level, note)
    return notes


def _open_pretrained(given: TrainSettings) -> dict[str, FullEmbedding]:
    """Open the pretrained inputs, whose sizes let too large a model be refused before anything is tokenised."""
    dims = {name: given.params.embeddings.planned_dim(name) for name in given.unresolved.needs().tables}
    pretrained = {name: given.embedding(name, Pairs([], [])) for name, dim in dims.items() if dim is None}
    if given.system.name in BUILT_IN:
        blank = {name: EmbeddingTable({}, np.empty((0, dim)), name) for name, dim in dims.items() if dim}
        tables = {**blank, **{name: each.table for name, each in pretrained.items()}}
        check_size(given.unresolved, without_pairs(tables))
    return pretrained


def _describe_data(raw: RawTask, task: Task) -> list[str]:
    labels = f"The labels are {kind_of(task.target).describe_training(task.train.gold)}."
    if task.dev is None:
        return [labels, f"Learning from all {_size(task.train)}, with none held out as dev data."]
    verb = "is" if len(task.dev) == 1 else "are"
    if len(task.train) < len(raw.readings["train"][0].pairs):
        origin = f"{verb} held out as"
    else:
        origin = f"of {Path(raw.readings['dev'][0].log.name).name} {verb}"
    return [labels, f"Learning from {_size(task.train)}; {_size(task.dev)} {origin} dev data."]


def share_notes(task: Task, seen: Task) -> list[str]:
    """For a model's card: the sentence on its share of the training pairs, unless it has `seen` them all."""
    if seen is task:
        return []
    return [f"Of the {len(task.train):,} training pairs, {SHARE} keeps {_size(seen.train)}, drawn by the seed."]


def _size(pairs: Pairs[Sentence]) -> str:
    groups = f" in {counted(pairs.unit_count, 'group')}" if pairs.groups else ""
    return counted(len(pairs), "pair") + groups


def _log_coverage(task: Task, tables: Tables) -> None:
    for name, table in tables.items():
        if isinstance(table, EmbeddingTable):
            keys = table.keys_of(task.sentences())
            known = table.count_known(keys)
            logger.info(f"Vectors '{name}' know {known:,} of the {len(keys):,} {table.keyed_by}s: {table.source}.")
    for warning in training_warnings(task.train, tables):
        logger.warning(warning)
