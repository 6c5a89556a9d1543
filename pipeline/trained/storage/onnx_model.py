"""An exported model, run by onnxruntime. Nothing here imports torch."""

import ctypes
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, cast
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.environment import NO_TELEMETRY, environment
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_files
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.coverage import known_token_share
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trial.calibrated import CalibratedModel

from .description import GRAPH, HEAD_GRAPH, TOKENIZER, ModelDescription

logger = logging.getLogger(__name__)

# The graph's inputs, each with the field of a tokenizer's encoding that it takes.
INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
SCORE, VECTOR, COSINE = "score", "vector", "cosine"
_TOKENS_A_THREAD = 192  # in one pass. More would leave the CPU's cache, and add padding.
_sessions: WeakSet[Any] = WeakSet()


class OnnxModel:
    """An exported model, from its `files` by name. It gives final scores and, unless subclassed, reads pairs whole."""

    def __init__(self, files: Mapping[str, bytes], description: ModelDescription, runtime: Runtime) -> None:
        from tokenizers import Tokenizer

        assert description.onnx is not None
        self._files, self._export, self.runtime = files, description.onnx, runtime
        self._score_shape = kind_of(description.target).output_shape
        self._graph, self._has_warned = _session(files[GRAPH], runtime.threads), False
        self._inputs = [each.name for each in self._graph.get_inputs()]
        self._tokenizer = Tokenizer.from_buffer(files[TOKENIZER])
        self._padding_id = cast(Any, self._tokenizer.padding)["pad_id"]
        self._tokenizer.no_padding()

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        return self._run(SCORE, [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)])

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """[sentences, dim]. The first sentences of pairs are `queries`."""
        prefix = self._export.prefixes[not queries]
        return self._run(VECTOR, [prefix + sentence.text for sentence in sentences])

    def known_share(self, sentence: Sentence) -> float:
        return known_token_share(self._tokenizer, sentence.text, self._export.unknown_id)

    def fits(self, a: str, b: str) -> bool:
        """Whether the pair is within the length limit."""
        return not self._tokenizer.encode(a, b).overflowing

    def save(self, folder: Path) -> None:
        write_files(folder, self._files)

    def _run(self, output: str, texts: Sequence[str | tuple[str, str]]) -> NDArray[np.float32]:
        """An output of the graph for each text or pair. Equal ones are read once, and those of a length together."""
        rows: dict[str | tuple[str, str], int] = {}
        chosen = [rows.setdefault(text, len(rows)) for text in texts]
        encodings = self._tokenizer.encode_batch_fast(list(rows))
        if not self._has_warned and any(each.overflowing for each in encodings):
            self._has_warned = True
            logger.warning(
                f"An exported model reads {self._export.most_tokens} tokens, so some of these texts are cut off. "
                "The model that it was made from reads them whole."
            )
        lengths = np.array([len(each) for each in encodings])
        batches = list(_by_length(lengths, _TOKENS_A_THREAD * self.runtime.threads))
        found = []
        for batch in batches:
            members = [encodings[row] for row in batch]
            for each in members:
                each.pad(max(1, lengths[batch[0]]), pad_id=self._padding_id)
            inputs = {name: np.array([getattr(each, INPUTS[name]) for each in members]) for name in self._inputs}
            found += self._graph.run([output], inputs)
        return np.concatenate(found)[np.argsort(np.concatenate(batches))[chosen]]


class OnnxBiEncoder(OnnxModel):
    """An exported model that reads each text alone, and has a head on the two vectors."""

    compares_vectors = True

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        sides = zip(self._export.prefixes, (pairs.a, pairs.b), strict=True)
        first, second = np.split(self._run(VECTOR, [prefix + each.text for prefix, side in sides for each in side]), 2)
        return self.from_vectors(first, second)

    def from_vectors(self, first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.floating]:
        return np.asarray(self._head.run(None, {"first": first, "second": second})[0])

    def fits(self, a: str, b: str) -> bool:
        texts = [prefix + text for prefix, text in zip(self._export.prefixes, (a, b), strict=True)]
        return not any(each.overflowing for each in self._tokenizer.encode_batch_fast(texts))

    @cached_property
    def _head(self) -> Any:
        return _session(self._files[HEAD_GRAPH], threads=1)


class OnnxCosine(OnnxBiEncoder):
    """The same, where the head sees only the vectors' cosine."""

    compares_vectors = False

    def from_vectors(self, first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.floating]:
        return self.from_cosines(np.vecdot(first, second))

    def from_cosines(self, cosines: NDArray[np.floating]) -> NDArray[np.floating]:
        [scores] = self._head.run(None, {COSINE: cosines.astype(np.float32).ravel()})
        return np.reshape(scores, (*cosines.shape, *self._score_shape))


class _CalibratedGraph(CalibratedModel):
    """The graph has applied the calibration, of which only the threshold is still of use."""

    def _on_scale(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        return outputs


def onnx_model(files: Mapping[str, bytes], description: ModelDescription, runtime: Runtime) -> CalibratedModel:
    """The model that these files hold."""
    model_class: type[OnnxModel] = OnnxCosine
    if description.system == "cross_encoder":
        model_class = OnnxModel
    elif description.system == "bi_encoder" and description.target.classes:
        model_class = OnnxBiEncoder
    return _CalibratedGraph(model_class(files, description, runtime), description.target, description.calibration)


@environment(NO_TELEMETRY)  # onnxruntime would report to its makers
def import_extra(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise UserError(f"ONNX models need {module}. In mpsim's folder, run: pip install '.[onnx]'") from None


@environment(NO_TELEMETRY)
def _session(graph: bytes, threads: int) -> Any:
    onnxruntime = import_extra("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # NumPy needs the cores next
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    _sessions.add(session)
    return session


def _keep_sessions() -> None:
    """A forked child must never free one: that would wait for threads which only its parent has."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_keep_sessions)


def _by_length(lengths: NDArray[np.int64], most_tokens: int) -> Iterator[NDArray[np.int64]]:
    """The numbers of all texts, longest first, in batches that have at most so many tokens once they are padded."""
    left = np.argsort(-lengths, kind="stable")
    while len(left):
        batch, left = np.split(left, [max(1, most_tokens // max(1, lengths[left[0]]))])
        yield batch
