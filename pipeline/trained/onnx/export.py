"""Make an exported model of a trained one, and refuse it unless it gives that model's scores."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from mpsim.model.training.isolation import standard_settings
from mpsim.pipeline.core.errors import UserError, explaining_memory, first_line
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.reading import read_pairs
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trial.calibrated import CalibratedModel

from ..storage.contents import ModelContents
from ..storage.onnx_model import OnnxModel, import_extra, onnx_model

logger = logging.getLogger(__name__)

_SAMPLE = PACKAGE_ROOT / "pipeline" / "sample" / "corpora" / "sick" / "SICK_train.txt"
_CHECKED_PAIRS = 100
_TOLERANCE = 1e-3  # for any score, on a scale up to 10
_INT8_TOLERANCE = 0.03  # for the mean difference, as a share of the scale


@explaining_memory("The export")
def as_onnx(contents: ModelContents, threads: int, *, int8: bool) -> ModelContents:
    """The exported form of a model that is on the CPU. Its card says how far their scores differ."""
    if contents.description.onnx:
        raise UserError("This model is exported already. Name the model that it was made from.")
    if not contents.is_one_encoder:
        raise UserError(
            f"--onnx takes a cross_encoder, a bi_encoder, or a cosine on an encoder, and this is {_called(contents)}. "
            "Serve it with `mpsim log`, or train another with `mpsim train`'s default system."
        )
    for module in ("onnx", "onnxruntime"):
        import_extra(module)
    from .convert import converted

    try:
        with standard_settings():
            files, export = converted(contents, int8=int8)
    except RuntimeError as error:
        raise UserError(f"torch can't turn this model's encoder into a graph: {first_line(error)}.") from error
    description = contents.description.model_copy(update={"onnx": export, "tables": {}})
    graph = onnx_model(files, description, Runtime(threads=threads))
    note = _comparison(contents, graph, int8)
    logger.info(note)
    exported = replace(contents, description=description, calibrated=graph, tables={})
    return exported.with_history(notes=[*description.history.notes, note])


def _called(contents: ModelContents) -> str:
    return "a cosine on word vectors" if contents.system.name == "cosine" else contents.system.name


def _comparison(contents: ModelContents, graph: CalibratedModel, int8: bool) -> str:
    """A sentence on how far the graph's scores are from the model's. Raises UserError if that is too far."""
    first, second = zip(*_probes(cast(OnnxModel, graph.model)), strict=True)
    pairs = Pairs(list(map(Sentence.whole, first)), list(map(Sentence.whole, second)))
    expected, found = contents.calibrated.score(pairs, contents.tables), graph.score(pairs, {})
    errors, target = np.abs(found - expected), graph.target
    scale = max(target.high - target.low if target.kind == "graded" else 1, np.ptp(expected))
    sizes = f"by {errors.mean():.2g} on average, and by {errors.max():.2g} at most"
    if errors.mean() > _INT8_TOLERANCE * scale if int8 else errors.max() > _TOLERANCE * max(1, scale / 10):
        remedy = "Leave out --int8." if int8 else "Its encoder does something that a graph can't hold."
        raise UserError(f"Nothing was exported, since the graph's scores differ from the model's {sizes}. {remedy}")
    called = "scores in int8" if int8 else "exported scores"
    return f"On {len(pairs)} sample pairs, the {called} differ from the original model's {sizes}."


def _probes(model: OnnxModel) -> Iterator[tuple[str, str]]:
    """Bundled pairs, since a saved model has none of its own, and a long one. Each is cut to the length limit."""
    sample = read_pairs(_SAMPLE).pairs.sample(_CHECKED_PAIRS - 1, seed=0)
    for a, b in [*zip(sample.a, sample.b, strict=True), (" ".join(sample.a), " ".join(sample.b))]:
        while a and not model.fits(a, b):
            a, b = (text[: 3 * len(text) // 4] for text in (a, b))
        yield a, b
