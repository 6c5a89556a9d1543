"""`mpsim train`: from a user's pairs and settings to a trained model, by the steps that a study's trial takes."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import MAJORITY
from mpsim.model.training.isolation import one_training, standard_settings
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import counted, duration
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.task import Tables, Task
from mpsim.pipeline.embeddings.build import FullEmbedding, build_embedding
from mpsim.pipeline.embeddings.coverage import training_warnings
from mpsim.pipeline.embeddings.settings import stage_of
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.checks import check_readable, check_size, without_pairs
from mpsim.pipeline.systems.interface import Runtime, System
from mpsim.pipeline.systems.registry import SystemSpec, unused_settings
from mpsim.pipeline.systems.share import SHARE
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import calibration_notes, run_trial, task_seen_by
from mpsim.pipeline.trial.runtime import provenance
from mpsim.pipeline.trial.trial import Trial, plan_trial
from mpsim.pipeline.workspace.params import ALL_TASKS, Resolved, edited_settings, load_params

from .baseline import reversal_problem
from .precision import check_binary, for_precision
from .storage.card import BASELINE_NOTE, output_of
from .storage.contents import ModelContents, trial_contents
from .storage.description import History, needs_tagger

logger = logging.getLogger(__name__)

_WORKSPACE_ONLY = {"tasks", "tuned", "studies"}
_LOG_SECONDS = 30.0


class TrainSettings:
    """What the user gave one training: a system, perhaps a params file, and the `assignments` of `--set`.

    Making one checks them, and warns of those that have no effect.
    """

    def __init__(self, system: SystemSpec, file: Path | None, assignments: Mapping[str, Any]) -> None:
        assigned = merge(assignments)
        for key in assigned.keys() & _WORKSPACE_ONLY:
            raise UserError(
                f"--set {key}: that section is for a workspace's stages. `mpsim train` takes its data from flags, "
                "and its settings from keys such as train.epochs."
            )
        self.system = system
        self.params = load_params(file, assignments, system)
        self.folder = file.parent if file else Path()
        self.overrides = system.own_settings(assigned)
        self._settings = self.params.settings(system, "", self.overrides, "--set")
        # The system before the data has decided anything, which already knows what it reads.
        self.unresolved = system.build(self._settings, "--set")
        for name in self.unresolved.needs().tables:
            self.params.embeddings.check_name(name)
        self._warn_of_unused("--set", assigned)
        if file:
            for key, text in load_params(file, None, system).without_effect(system, [ALL_TASKS]):
                if key not in flatten(assigned):
                    logger.warning(f"{file}: {text}")
            # A params file may serve all systems, so only what it changes for this one counts.
            self._warn_of_unused(f"{file}:", edited_settings(system, read_yaml(file)))

    def resolve(self, task: Task) -> Resolved:
        """The settings for this task. A file's name must not select what is `tuned` for a task of that name."""
        return self.params.resolve(self.system, replace(task, name=""), self.overrides, "--set")

    def embedding(self, name: str, train: Pairs[Sentence]) -> FullEmbedding:
        return build_embedding(name, train, self.params.embeddings, self.params.download.source, self.folder)

    def _warn_of_unused(self, where: str, written: Mapping[str, Any]) -> None:
        called = f"--system {self.system.name}"
        for text in unused_settings(self.system, written, [self._settings], called):
            logger.warning(f"{where} {text}")
        read = set(map(stage_of, self.unresolved.needs().tables))
        if "paragram" in read and not self.params.embeddings.paragram.names_a_file:
            read.add("glove")  # they start from it
        for name in sorted(written.get("embeddings", {}).keys() - read):
            logger.warning(f"{where} embeddings.{name} has no effect: it is not among the inputs of {called}.")


@explaining_memory("The training")
@one_training()
@standard_settings()
def train_model(
    raw: RawTask, given: TrainSettings, seed: int, runtime: Runtime, precision: float | None = None
) -> ModelContents:
    """Prepare the task and its vectors, run one final trial on it, and check that the model is worth saving."""
    spec, needs = given.system, given.unresolved.needs()
    pretrained = _open_pretrained(given)
    tagger = obtain_model(given.params.download.source) if needs_tagger(needs) else None
    task = raw.prepare(model_folder(tagger) if tagger else None, needs.parse)
    if precision:
        check_binary(task)
    _warn_of_unsuited(flatten(given.overrides), task)
    notes = _logged(_describe_data(raw, task))

    vectors = {name: pretrained.get(name) or given.embedding(name, task.train) for name in needs.tables}
    tables = {name: each.table for name, each in vectors.items()}
    check_readable(given.unresolved, spec.name, task.train, tables)
    _log_coverage(task, tables)
    task = replace(task.with_tables(tables), adapts=True)

    settings, choices = given.resolve(task)
    notes += _logged(map(str, choices))
    trial = plan_trial(spec, settings, task, seed=seed, final=True)
    system = spec.build(settings)
    seen = task_seen_by(system, trial, task)
    notes += _logged(share_notes(task, seen))
    record, model = fit_with_progress(system, trial, task, runtime)
    _refuse_reversed(record, model, seen, tables, raw.positive)

    notes += _logged(calibration_notes(trial, seen))
    scored = {split: (np.array(scores), task.splits[split]) for split, scores in record.result.predictions.items()}
    for split, (scores, pairs) in scored.items():
        notes += _logged(model.diagnose(scores, pairs, f"the {split} pairs"), logging.WARNING)
    if precision:
        model, note, level = for_precision(model, precision)
        notes += _logged([note], level)
    measured = {"calibration": model.calibration, "metrics": {name: model.measure(*scored[name]) for name in scored}}
    record = record.model_copy(update={"result": record.result.model_copy(update=measured)})
    contents = trial_contents(spec, record, model, seen, vectors, tagger, raw.positive, notes)
    logger.info(f"The model gives {output_of(contents.description)}.")
    _compare_with_baseline(contents.description.history, model.kind.validation_metrics)
    return contents


def _logged(notes: Iterable[str], level: int = logging.INFO) -> list[str]:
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


def _warn_of_unsuited(written: Mapping[str, Any], task: Task) -> None:
    """Warn of the given settings that this kind of task has no use for."""
    kind = kind_of(task.target)
    if written.get("train.swap") and kind.ordered:
        logger.warning("train.swap has no effect: in this kind of task, the order of the two sentences matters.")
    if "train.balance_classes" in written and kind.grouped:
        logger.warning("train.balance_classes has no effect: in a ranking, right and wrong answers weigh the same.")
    if "train.ranking_loss" in written and not kind.grouped:
        logger.warning("train.ranking_loss has no effect: without --group-column, this is no task of ranking.")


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
    groups = f" in {counted(len(set(pairs.groups)), 'group')}" if pairs.groups else ""
    return counted(len(pairs), "pair") + groups


def _log_coverage(task: Task, tables: Tables) -> None:
    for name, table in tables.items():
        if isinstance(table, EmbeddingTable):
            keys = table.keys_of(task.sentences())
            known = table.count_known(keys)
            logger.info(f"Vectors '{name}' know {known:,} of the {len(keys):,} {table.keyed_by}s: {table.source}.")
    for warning in training_warnings(task.train, tables):
        logger.warning(warning)


def _refuse_reversed(record: Record, model: CalibratedModel, task: Task, tables: Tables, positive: str | None) -> None:
    dev, on_dev = task.dev, None
    if dev is not None:
        on_dev = model.kind.agreement(np.array(record.result.predictions["dev"]), dev.gold, dev.groups)
    with _explaining_divergence():
        problem = reversal_problem(task, on_dev, lambda pairs: model.score(pairs, tables), positive)
    if problem:
        raise UserError(problem)


def _compare_with_baseline(history: History, metrics: Sequence[str]) -> None:
    """Warn if the model is below the word overlap on the dev pairs, by the first of `metrics` that they have."""
    if not history.baseline:
        return
    logger.info(f"{BASELINE_NOTE} `mpsim tune` compares the other systems too.")
    own, trivial = history.metrics.get("dev", {}), history.baseline.get("dev", {})
    metric = next((name for name in metrics if name in own), None)
    if metric and own[metric] < trivial[metric]:
        logger.warning(
            f"On the dev pairs, the model's {metric} of {own[metric]:.3f} is below the {trivial[metric]:.3f} of "
            "counting shared words. `mpsim tune` may find a better one."
        )


def fit_with_progress(system: System, trial: Trial, task: Task, runtime: Runtime) -> tuple[Record, CalibratedModel]:
    """Run a trial, and return its record and its model. Divergence and a lack of memory raise UserError."""
    facts = provenance(system, task, runtime)
    logger.info(f"Training {trial.system} on {facts.device} with {runtime.threads} thread(s).")
    remedy = "Try a lower train.batch_size, or a smaller model."
    with Bars() as bars, explaining_memory("The training", remedy), _explaining_divergence():
        display = _ProgressDisplay(bars)
        watched = replace(runtime, on_progress=display.step, on_epoch=display.epoch)
        result, calibrated = run_trial(system, trial, task, watched, raising=True)
    assert calibrated is not None
    logger.info(f"Trained in {duration(result.seconds)}.")
    return Record(trial=trial, result=result, provenance=facts), calibrated


@contextmanager
def _explaining_divergence() -> Iterator[None]:
    try:
        yield
    except FloatingPointError as error:
        raise UserError(f"The training diverged: {error}. Try a lower train.learning_rate.") from None


class _ProgressDisplay:
    """Shows a training's progress: a bar on a terminal, or else a log line for each epoch and half minute."""

    def __init__(self, bars: Bars) -> None:
        self._bars = bars
        self._first: tuple[float, float] | None = None  # the pace counts from the first step, which may compile
        self._logged_at = time.monotonic()
        self._left = ""

    def step(self, share: float) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = share, now
        first_share, started = self._first
        if share > first_share:
            seconds = (1 - share) * (now - started) / (share - first_share)
            self._left = f"about {duration(seconds)} left" if share < 1 else ""
        self._bars.show([(self._left, share)])
        if not self._bars.visible and self._left and now > self._logged_at + _LOG_SECONDS:
            self._log(f"{share:.0%} done")

    def epoch(self, point: dict[str, float]) -> None:
        shown = {name: value for name, value in point.items() if name not in ("epoch", f"dev_{MAJORITY}")}
        values = ", ".join(f"{name.replace('_', ' ', 1)} {value:.4f}" for name, value in shown.items())
        self._log(f"Epoch {point['epoch']:.0f}: {values}")

    def _log(self, line: str) -> None:
        logger.info(f"{line}; {self._left}" if self._left else line)
        self._logged_at = time.monotonic()
