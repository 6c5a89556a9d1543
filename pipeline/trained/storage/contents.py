"""A trained model's parts: gathered from a trial, written to a folder, and read back."""

import hashlib
import logging
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from mpsim.model.training.isolation import standard_settings
from mpsim.pipeline.core.errors import MemoryShortageError, UserError, explaining_memory
from mpsim.pipeline.core.files import folder_bytes, visible_files, write_files
from mpsim.pipeline.core.text import command, size
from mpsim.pipeline.data.corpora.spacy_model import SpacyModel, copy_model, model_folder
from mpsim.pipeline.data.pairs import Pairs, Sentence, Side
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.data.tokeniser import Tokeniser
from mpsim.pipeline.embeddings.build import FullEmbedding, TableOrEncoder
from mpsim.pipeline.embeddings.pretrained import open_source
from mpsim.pipeline.embeddings.table import EmbeddingTable, load_table, save_table
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import EncoderSource, reopen_encoder
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.guard import GuardedModel
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import SystemSpec, find_system, load_weights
from mpsim.pipeline.systems.user_errors import blaming_user_code
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.runtime import choose_runtime
from mpsim.pipeline.upgrade.models import remembered_forms

from ..baseline import fit_baseline, measure_baseline
from .description import (
    DESCRIPTION,
    GRAPH,
    HEAD_GRAPH,
    PROBE,
    SEEN,
    SYSTEM,
    TABLES,
    TAGGER,
    TOKENIZER,
    WEIGHTS,
    History,
    ModelDescription,
    needs_tagger,
)
from .folder import creating, read_description, rescue, write_description
from .onnx_model import OnnxModel, onnx_model
from .sentence_transformers import expose

logger = logging.getLogger(__name__)

_COMPARED_PAIRS = 64  # that a model scores before and after it is saved
_TOLERANCE = 1e-3  # of the spread of the scores
# A loaded model has no pairs of its own. Saved models may hold their outputs for these, so they never change.
_PROBE_PAIRS = Pairs(
    ["A cat sleeps.", "A man is playing a guitar.", "Who wrote the book?", "Prices rose by 3% in May."],
    ["A kitten is napping.", "A man is playing a guitar.", "She wrote it in 1990.", "Two dogs run on the beach."],
)


@dataclass(frozen=True)
class ModelContents:
    """All that a trained model is made of.

    `tables` are whole, not cut down to a task's words. `tagger` is the folder of a spaCy model, if the model needs
    tags or a parse. `seen` has the training pairs' fingerprints. `sample` has a few of those pairs, unless the model
    was loaded.
    """

    system: SystemSpec
    description: ModelDescription
    calibrated: CalibratedModel
    tables: dict[str, TableOrEncoder]
    tagger: Path | None
    seen: NDArray[np.uint64]
    sample: Pairs[Sentence] | None = None

    def count_seen(self, pairs: Pairs[Side]) -> int:
        """How many of these pairs the model learnt from."""
        known = np.isin([_fingerprints(form) for form in remembered_forms(pairs.as_text())], self.seen)
        return int(known.any(axis=0).sum())

    @property
    def is_one_encoder(self) -> bool:
        """Whether it is a built-in system on an encoder's own network, which reads whole texts and no words."""
        on_encoder = all(isinstance(source, EncoderSource) for source in self.description.tables.values())
        return self.system.name in FINE_TUNED or (self.system.name == "cosine" and on_encoder)

    def with_history(self, **changes: Any) -> Self:
        history = self.description.history.model_copy(update=changes)
        return replace(self, description=self.description.model_copy(update={"history": history}))


def trial_contents(
    system: SystemSpec,
    record: Record,
    calibrated: CalibratedModel,
    task: Task,
    vectors: Mapping[str, FullEmbedding],
    tagger: SpacyModel | None,
    positive: str | None,
    notes: list[str],
) -> ModelContents:
    """The model of a finished trial. Of the `vectors` and the `tagger`, only what scoring needs is kept."""
    trial, result = record.trial, record.result
    needs, (train, held_out) = system.build(trial.settings).scoring_needs(), task.split(trial.fold)
    given = {"train": train, "dev": held_out, "test": task.test if trial.final else None}
    splits = {name: pairs for name, pairs in given.items() if pairs is not None}
    baseline = fit_baseline(task.target, train)
    # The test score of a task with tracks is a mean over them, which no score of all its pairs may stand beside.
    judged = [name for name in splits if name in result.metrics and not (name == "test" and task.tracks)]
    confusion = {
        name: calibrated.confusion(np.array(scores), splits[name]) for name, scores in result.predictions.items()
    }
    history = History(
        trial_id=trial.id,
        task=trial.task,
        seed=trial.seed,
        pairs={name: len(pairs) for name, pairs in splits.items()},
        curve=result.curve,
        metrics=result.metrics,
        baseline={name: measure_baseline(baseline, splits[name]) for name in judged},
        confusion={name: counts for name, counts in confusion.items() if counts},
        cost=result.cost,
        provenance=record.provenance,
        notes=notes,
    )
    description = ModelDescription(
        system=trial.system,
        settings=trial.settings,
        target=trial.target,
        calibration=result.calibration,
        positive=positive,
        sides=task.sides,
        label_column=task.label_column,
        group_column=task.group_column,
        tables={name: vectors[name].source for name in needs.tables},
        tagger=tagger if needs_tagger(needs) else None,
        parse=needs.parse,
        bundled=False,
        history=history,
        files={},
    )
    tables = {name: vectors[name].table for name in needs.tables}
    seen, sample = _fingerprints(train), train.sample(_COMPARED_PAIRS, seed=0)
    return ModelContents(system, description, calibrated, tables, _tagger(Path(), description), seen, sample)


@explaining_memory("Saving the model")
def write_contents(contents: ModelContents, out: Path, *, bundle: bool, overwrite: bool) -> None:
    """Save a model in the folder `out`. With `bundle`, its pretrained inputs are copied there too."""
    description = contents.description.model_copy(update={"bundled": bundle})
    model, file = contents.calibrated.model, contents.system.origin
    if description.onnx and (out / WEIGHTS).exists():
        raise UserError(f"{out} holds a trained model, which no export gives back. Choose another --out.")
    with creating(out, overwrite) as folder:
        weights = folder if description.onnx else folder / WEIGHTS
        weights.mkdir(exist_ok=True)
        model.save(weights)
        if isinstance(file, UserFile):
            write_files(folder / SYSTEM, file.sources)
        if isinstance(model, GuardedModel):  # and not just files that are copied
            _check_reloading(contents, model, folder, out)
            if isinstance(file, UserFile) and file.other_files():
                save_file({"outputs": _probe(contents)}, folder / PROBE)
        expose(folder, description)
        save_file({"pairs": np.unique(contents.seen)}, folder / SEEN)
        for name in filter(description.holds, description.tables):
            table = contents.tables[name]
            if isinstance(table, EmbeddingTable):
                save_table(table, folder / TABLES / name)
            else:
                table.save(folder / TABLES / name)
        if bundle and contents.tagger:
            copy_model(contents.tagger, folder / TAGGER)
        write_description(folder, description)
    logger.info(f"Saved the model in {out} ({size(folder_bytes(out))}).")


@explaining_memory("Loading the model")
@standard_settings()
def read_contents(folder: Path, runtime: Runtime, *, trust_code: bool) -> ModelContents:
    """Load a saved model. Without `trust_code`, one that holds Python code is refused."""
    description = read_description(folder, trust_code)
    spec = find_system(description.system, folder / SYSTEM)
    tables = {name: _open_table(folder, description, name) for name in description.tables}
    if description.onnx:
        names = description.files.keys() & {GRAPH, HEAD_GRAPH, TOKENIZER}
        calibrated = onnx_model({name: (folder / name).read_bytes() for name in names}, description, runtime)
    else:
        system = spec.build(description.settings, str(folder / DESCRIPTION))
        model = load_weights(system, folder / WEIGHTS, description.target, runtime, description.history.seed)
        calibrated = CalibratedModel(model, description.target, description.calibration)
    seen = load_file(folder / SEEN)["pairs"] if SEEN in description.files else np.empty(0, np.uint64)
    contents = ModelContents(spec, description, calibrated, tables, _tagger(folder, description), seen)
    if PROBE in description.files and isinstance(spec.origin, UserFile):
        saved = load_file(folder / PROBE)["outputs"]
        if not np.allclose(_probe(contents), saved, rtol=_TOLERANCE, atol=_TOLERANCE):
            modules = ", ".join(sorted(set(map(str, spec.origin.other_files()))))
            raise UserError(
                f"{folder} no longer gives the scores that it was saved with. Its system imports {modules}, "
                "which it does not hold. Restore the version that it was trained with, or train it again."
            )
    return contents


def _fingerprints(pairs: Pairs[Side]) -> NDArray[np.uint64]:
    """A hash of each pair. A model keeps those of its training pairs, so that judging it on them gets a warning."""
    keys = [" ".join(text.casefold().split()) for text in pairs.as_text().sentences]  # part of the stored format
    joined = ("\n".join(sorted({a, b})) for a, b in zip(keys[: len(pairs)], keys[len(pairs) :], strict=True))
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in joined)
    return np.frombuffer(b"".join(digests), "<u8")


def _open_table(folder: Path, description: ModelDescription, name: str) -> TableOrEncoder:
    source, copy = description.tables[name], folder / TABLES / name
    if source is None or description.bundled:
        return reopen_encoder(source, copy) if isinstance(source, EncoderSource) else load_table(copy)
    try:
        if isinstance(source, EncoderSource):
            return reopen_encoder(source)
        return open_source(source, Path() if Path(source.path).is_file() else folder)
    except UserError as error:
        raise UserError(
            f"{folder} needs {source.description}. {error}\n"
            f"Or bundle it on a machine that has them: {command('mpsim', 'export', folder)} --bundle --out NEW"
        ) from None


def _tagger(folder: Path, description: ModelDescription) -> Path | None:
    if description.tagger is None:
        return None
    return folder / TAGGER if description.bundled else model_folder(description.tagger)


def _check_reloading(contents: ModelContents, model: GuardedModel, folder: Path, out: Path) -> None:
    """Load the new files in `folder` as another process would, and refuse them unless they score as `model` does."""
    description, pairs = contents.description, contents.sample or _probe_pairs(contents)
    expected = model.predict(pairs, contents.tables)
    try:
        with blaming_user_code():
            system = find_system(description.system, folder / SYSTEM).build(description.settings)
            loaded = load_weights(system, folder / WEIGHTS, description.target, model.guard.runtime, model.guard.seed)
            found = loaded.predict(pairs, contents.tables)
    except MemoryShortageError:
        raise
    except (UserError, FloatingPointError) as error:
        problem = f"can't be loaded again. {error}"
    else:
        if np.allclose(found, expected, rtol=1e-5, atol=1e-6 + _TOLERANCE * np.ptp(expected)):
            return
        difference = np.abs(found - expected).max()
        problem = f"gives other scores once it is loaded again: they differ by up to {difference:.3g}."
    rescued = rescue(folder / WEIGHTS, out, "-weights")
    raise UserError(
        f"The model was not saved in {out}, since it {problem}\n"
        "The system's `save` must write all that its scores depend on, and `load` must read it back. In a "
        f"network, make each such tensor a parameter or a buffer. What `save` wrote is in {rescued}."
    )


def _probe_pairs(contents: ModelContents) -> Pairs[Sentence]:
    return Tokeniser(contents.tagger, contents.description.parse).pairs(_PROBE_PAIRS)


def _probe(contents: ModelContents) -> NDArray[np.floating]:
    """The outputs for a few fixed pairs. They show an edit to a module of the user's that the folder doesn't hold."""
    return contents.calibrated.model.predict(_probe_pairs(contents), contents.tables)


@dataclass(frozen=True)
class PackedModel:
    """A model as it is pickled: its saved files by name, and where it runs."""

    files: dict[str, bytes]
    device: str
    threads: int

    @classmethod
    def of(cls, contents: ModelContents) -> Self:
        model = contents.calibrated.model
        runtime = model.runtime if isinstance(model, OnnxModel) else cast(GuardedModel, model).guard.runtime
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "model"
            write_contents(contents, folder, bundle=contents.description.bundled, overwrite=False)
            files = {name: file.read_bytes() for name, file in visible_files(folder).items()}
        return cls(files, runtime.device, runtime.threads)

    def unpack(self) -> tuple[ModelContents, tempfile.TemporaryDirectory[str]]:
        """The model, and a folder to hold on to: a bundle reads its tagger and its encoder from there on first use."""
        scratch = tempfile.TemporaryDirectory(prefix="mpsim-model-", ignore_cleanup_errors=True)
        folder = Path(scratch.name)
        (folder / WEIGHTS).mkdir()
        write_files(folder, self.files)
        # Whoever unpickles something has trusted it to run code.
        contents = read_contents(folder, choose_runtime(self.device, self.threads), trust_code=True)
        if not contents.description.bundled:
            scratch.cleanup()  # at once, since a pool ends its workers without letting them clean up
        return contents, scratch
