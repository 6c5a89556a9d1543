"""From a user's pairs and settings to a trained model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mpsim.model.limits import LARGEST_FLOAT
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.training.isolation import one_training, standard_settings
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.preprocess import assemble_task
from mpsim.pipeline.data.reading import Labels, PairSource, Reading, ReadOptions, read_splits
from mpsim.pipeline.data.settings import HOLDOUT
from mpsim.pipeline.data.task import Tables, Task
from mpsim.pipeline.embeddings.build import FullEmbedding, build_embedding
from mpsim.pipeline.embeddings.coverage import training_warnings
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.memory import check_size, without_pairs
from mpsim.pipeline.systems.readable import check_readable
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.unused import unused_settings
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.trial import plan_trial
from mpsim.pipeline.workspace.params import ALL_TASKS, Params, load_params, section_defaults
from mpsim.pipeline.workspace.stages import stage_of

from .adapt import Adaptation, adaptations
from .calibration import recalibrated, train_folds
from .fitting import explaining_divergence, fit_with_progress
from .reversal import reversal_problem
from .storage.card import BASELINE_NOTE, output_of
from .storage.contents import ModelContents, trial_contents
from .storage.description import History, needs_tagger

logger = logging.getLogger(__name__)

_WORKSPACE_ONLY = {"tasks", "tuned", "studies"}


@dataclass(frozen=True)
class TrainingData:
    """A user's pairs by split, and any training `labels` given apart. A share `holdout` stands in for dev pairs."""

    sources: Mapping[str, PairSource]
    labels: Labels | None
    read: ReadOptions
    range: tuple[float, float] | None
    holdout: float | None

    def __post_init__(self) -> None:
        if (ends := self.range) is not None and not (
            np.shape(ends) == (2,) and -LARGEST_FLOAT < ends[0] < ends[1] < LARGEST_FLOAT
        ):
            raise UserError("--range takes the lowest score and then the highest, as in --range 0 5.")
        if self.holdout is not None and not 0 <= self.holdout < 1:
            raise UserError(f"--holdout is a share, at least 0 and below 1, not {self.holdout:g}.")
        if self.holdout and "dev" in self.sources:
            logger.warning("--holdout has no effect: --dev gives the dev pairs, so none are held out.")

    def readings(self) -> dict[str, Reading]:
        # A column's name holds for every split in memory.
        in_memory = [split for split, each in self.sources.items() if not isinstance(each, str | PathLike)]
        labels = dict.fromkeys(["train", *(in_memory if isinstance(self.labels, str) else [])], self.labels)
        return read_splits(self.sources, self.read, labels)

    def name(self, split: str) -> str:
        """A split's file name, or what stands for one."""
        source = self.sources[split]
        return Path(source).resolve().name if isinstance(source, str | PathLike) else "pairs in memory"


class Configuration:
    """The settings of one training: the defaults, then a params file if there is one, then `--set`."""

    def __init__(self, system: SystemSpec, file: Path | None, assignments: Mapping[str, Any]) -> None:
        sections = system.sections
        for key in merge(assignments).keys() & _WORKSPACE_ONLY:
            raise UserError(
                f"--set {key}: that section is for a workspace's stages. `mpsim train` takes its data from flags, "
                "and its settings from keys such as train.epochs."
            )
        self.system = system
        self.params: Params = load_params(file, assignments, system)
        self.folder = file.parent if file else Path()
        self.given = set(flatten(merge(read_yaml(file) if file else {}, assignments)))
        if file:
            for key, text in load_params(file, None, system).without_effect(system, [ALL_TASKS]):
                if key not in flatten(merge(assignments)):
                    logger.warning(f"{file}: {text}")
        # Given again on top, so that they also beat a named recipe.
        self._overrides = {name: section for name, section in merge(assignments).items() if name in sections}
        self._warn_of_unused("--set", merge(assignments))
        if file:
            self._warn_of_unused(f"{file}:", self._meant_for_the_system(read_yaml(file)))

    def settings(self, *changes: Adaptation) -> dict[str, Any]:
        overrides = merge(self._overrides, {change.key: change.value for change in changes})
        return self.params.settings(self.system, task="", overrides=overrides, where="--set")

    def embedding(self, name: str, train: Pairs[Sentence]) -> FullEmbedding:
        return build_embedding(name, train, self.params.embeddings, self.params.download.source, self.folder)

    def warn_of_idle(self, task: Task) -> None:
        """Of the settings that the user asked for, and that this kind of task has no use for."""
        asked, kind = flatten(self._overrides), kind_of(task.target)
        if asked.get("train.swap") and kind.ordered:
            logger.warning("train.swap has no effect: in this kind of task, the order of the two sentences matters.")
        if "train.balance_classes" in asked and kind.grouped:
            logger.warning("train.balance_classes has no effect: in a ranking, right and wrong answers weigh the same.")
        if "train.ranking_loss" in asked and not kind.grouped:
            logger.warning("train.ranking_loss has no effect: without --group-column, this is no task of ranking.")

    def _warn_of_unused(self, where: str, given: Mapping[str, Any]) -> None:
        settings, called = self.settings(), f"--system {self.system.name}"
        for text in unused_settings(self.system, given, [settings], called):
            logger.warning(f"{where} {text}")
        read = set(map(stage_of, self.system.build(settings).needs().tables))
        if "paragram" in read and not self.params.embeddings.paragram.names_a_file:
            read.add("glove")  # they start from it
        for name in sorted(given.get("embeddings", {}).keys() - read):
            logger.warning(f"{where} embeddings.{name} has no effect: it is not among the inputs of {called}.")

    def _meant_for_the_system(self, file: Mapping[str, Any]) -> dict[str, Any]:
        """A params file may serve all systems, so only what it changes in `train` and this one's sections counts."""
        defaults = section_defaults(self.system)
        return {key: value for key, value in flatten(merge(file)).items() if defaults.get(key, value) != value}


@explaining_memory("The training")
@one_training()
@standard_settings()
def train_model(data: TrainingData, configuration: Configuration, seed: int, runtime: Runtime) -> ModelContents:
    system = configuration.system
    params, needs = configuration.params, system.build(configuration.settings()).needs()
    for name in needs.tables:
        params.embeddings.check_name(name)

    readings = data.readings()
    for reading in readings.values():
        logger.info(reading.log.summary)
    pretrained = _sized_up(configuration, needs.tables)
    tagger = obtain_model(params.download.source) if needs_tagger(needs) else None
    file = Path(data.name("train"))
    tagger_folder = model_folder(tagger) if tagger else None
    by_split = {split: [reading] for split, reading in readings.items()}
    holdout = HOLDOUT if data.holdout is None else data.holdout
    task = assemble_task(file.stem, file.name, by_split, data.range, holdout, tagger_folder, parse=needs.parse)
    configuration.warn_of_idle(task)
    changes = list(adaptations(task, flatten(configuration.settings()), configuration.given))
    notes = [*_facts(task, data, held_out=len(task.train) < len(readings["train"].pairs)), *map(str, changes)]
    for note in notes:
        logger.info(note)

    vectors = {name: pretrained.get(name) or configuration.embedding(name, task.train) for name in needs.tables}
    tables = {name: each.table for name, each in vectors.items()}
    settings = configuration.settings(*changes)
    check_readable(system.build(settings), system.name, task.train, tables)
    task = _with_tables(task, tables)
    trial = plan_trial(system, settings, task, seed=seed, final=task.test is not None)
    record, calibrated = fit_with_progress(system.build(settings), trial, task, runtime)
    _refuse_reversed(record, calibrated, task, tables, data.read.positive)
    held_out = ([record] if task.dev else []) + train_folds(system, trial, task, runtime)
    if calibrated.calibration and held_out:
        calibrated, note = recalibrated(calibrated, tables, held_out, task)
        record = _rescored(record, calibrated, task, tables)
        notes.append(note)

    for split, scores in record.result.predictions.items():
        for finding in calibrated.diagnose(np.array(scores), task.splits[split], f"the {split} pairs"):
            logger.warning(finding)
            notes.append(finding)
    contents = trial_contents(system, record, calibrated, task, vectors, tagger, data.read.positive, notes)
    logger.info(f"The model gives {output_of(contents.description)}.")
    _judge_by_baseline(contents.description.history, kind_of(task.target).validation_metrics)
    return contents


def _refuse_reversed(record: Record, model: CalibratedModel, task: Task, tables: Tables, positive: str | None) -> None:
    dev, on_dev = task.dev, None
    if dev is not None:
        on_dev = model.kind.agreement(np.array(record.result.predictions["dev"]), dev.gold, dev.groups)
    with explaining_divergence():
        problem = reversal_problem(task, on_dev, lambda pairs: model.score(pairs, tables), positive)
    if problem:
        raise UserError(problem)


def _rescored(record: Record, model: CalibratedModel, task: Task, tables: Tables) -> Record:
    """The record of a trial whose model has been given another calibration."""
    scores = {split: model.score(task.splits[split], tables) for split in record.result.predictions}
    changes = {
        "calibration": model.calibration,
        "predictions": {split: each.tolist() for split, each in scores.items()},
        "metrics": {split: model.evaluate(each, task.splits[split]) for split, each in scores.items()},
    }
    return record.model_copy(update={"result": record.result.model_copy(update=changes)})


def _judge_by_baseline(history: History, metrics: Sequence[str]) -> None:
    if not history.baseline:
        return
    logger.info(f"{BASELINE_NOTE} `mpsim tune` compares the other systems too.")
    own, trivial = history.metrics.get("dev", {}), history.baseline.get("dev", {})
    if (metric := next(filter(own.__contains__, metrics), None)) and own[metric] < trivial[metric]:
        logger.warning(
            f"On the dev pairs, the model's {metric} of {own[metric]:.3f} is below the {trivial[metric]:.3f} of "
            "counting shared words. `mpsim tune` may find a better one."
        )


def _sized_up(configuration: Configuration, names: Sequence[str]) -> dict[str, FullEmbedding]:
    """Refuse too large a model before anything is tokenised or learnt. Returns the pretrained inputs that it opened."""
    dims = {name: configuration.params.embeddings.planned_dim(name) for name in names}
    pretrained = {name: configuration.embedding(name, Pairs([], [])) for name, dim in dims.items() if dim is None}
    if configuration.system.name in BUILT_IN:
        blank = {name: EmbeddingTable({}, np.empty((0, dim)), name) for name, dim in dims.items() if dim}
        tables = {**blank, **{name: each.table for name, each in pretrained.items()}}
        check_size(configuration.system.build(configuration.settings()), without_pairs(tables))
    return pretrained


def _facts(task: Task, data: TrainingData, *, held_out: bool) -> list[str]:
    labels = f"The labels are {kind_of(task.target).describe_training(task.train.gold)}."
    if task.dev is None:
        dev = f"Learning from all {_size(task.train)}, with none held out as dev data."
    else:
        verb = "is" if len(task.dev) == 1 else "are"
        origin = f"{verb} held out as" if held_out else f"of {data.name('dev')} {verb}"
        dev = f"Learning from {_size(task.train)}; {_size(task.dev)} {origin} dev data."
    return [labels, dev]


def _size(pairs: Pairs[Sentence]) -> str:
    groups = f" in {counted(len(set(pairs.groups)), 'group')}" if pairs.groups else ""
    return counted(len(pairs), "pair") + groups


def _with_tables(task: Task, tables: Tables) -> Task:
    """The task with each table cut down to its own words or tags."""
    for name, whole in tables.items():
        if not isinstance(whole, EmbeddingTable):
            continue
        keys = whole.keys_of(task.sentences())
        known = whole.count_known(keys)
        logger.info(f"Vectors '{name}' know {known:,} of the {len(keys):,} {whole.keyed_by}s: {whole.source}.")
    for warning in training_warnings(task.train, tables):
        logger.warning(warning)
    return task.with_tables(tables)
