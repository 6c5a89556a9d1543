"""Trace a trained model into the files of an exported one."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mpsim.model.transformer.token_reader import Tokens
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.embeddings.transformer.model import Transformer
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.embeddings.transformer.sentence_encoder import SentenceEncoder
from mpsim.pipeline.systems.inputs import roles

from ..storage.contents import ModelContents
from ..storage.description import GRAPH, HEAD_GRAPH, TOKENIZER, Export
from ..storage.onnx_model import COSINE, INPUTS, SCORE, VECTOR
from .graphs import BiGraph, CrossGraph, Head
from .int8 import quantised
from .tokenizer import exported_tokenizer

_OPSET = 20
_EXAMPLES = [("a b c", "d e"), ("a", "b"), ("a b", "c")]  # of several lengths, or the trace would ignore the mask


def converted(contents: ModelContents, *, int8: bool) -> tuple[dict[str, bytes], Export]:
    """The files by name, and how their graph reads text."""
    calibrated, system = contents.calibrated, contents.system.name
    model: Any = calibrated.model
    transformer, encoder = _readers(model, contents)
    by_side = roles(calibrated.target)
    first, second = (encoder.prompt(role) if encoder else "" for role in by_side)
    if encoder and (first or second) and not all(getattr(each, "include_prompt", True) for each in encoder.model):
        raise UserError("This encoder's pooling leaves out its prompt, and a graph can't tell where that ends.")
    most_tokens = min(map(encoder.most_tokens, by_side)) if encoder else transformer.most_tokens
    source = (encoder.model if encoder else transformer).tokenizer
    tokenizer = exported_tokenizer(source.backend_tokenizer, most_tokens, transformer.padding_id)
    files = {TOKENIZER: tokenizer.to_str().encode()}

    if system == "cross_encoder":
        template = Tokens.of(tokenizer.encode("a", "b"))
        graph: nn.Module = CrossGraph(model.network, transformer, template, calibrated)
        outputs, texts = [SCORE, VECTOR], list[Any](_EXAMPLES)
    else:
        head = (
            Head.of_line(model.line, calibrated) if system == "cosine" else Head.of_network(model.network, calibrated)
        )
        vectors = torch.ones(2, encoder.dim if encoder else transformer.dim)
        taken = {COSINE: torch.ones(2)} if head.by_cosine else {"first": vectors, "second": -vectors}
        files[HEAD_GRAPH] = _traced(head, taken, [SCORE], ["pairs"])
        graph, outputs, texts = BiGraph(transformer, encoder, head), [VECTOR, SCORE], [*_EXAMPLES[0], *_EXAMPLES[1]]
    batch = tokenizer.encode_batch(texts)
    inputs = {name: torch.tensor([getattr(each, field) for each in batch]) for name, field in INPUTS.items()}
    traced = _traced(graph, inputs, outputs, ["texts", "tokens"])
    export = Export(int8=int8, most_tokens=most_tokens, prefixes=(first, second), unknown_id=source.unk_token_id)
    return files | {GRAPH: quantised(traced) if int8 else traced}, export


def _readers(model: Any, contents: ModelContents) -> tuple[Transformer, SentenceEncoder | None]:
    """The model's transformer and, if it pools the tokens in its own way, its sentence encoder."""
    if contents.system.name != "cosine":
        return model.transformer, getattr(model, "encoder", None)
    [pretrained] = contents.tables.values()
    assert isinstance(pretrained, PretrainedEncoder)
    transformer = pretrained.load()
    return transformer, pretrained.with_modules(transformer) if pretrained.has_pooling else None


def _traced(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], axes: Sequence[str]) -> bytes:
    """The module's graph. The first `axes` of its inputs may have any size."""
    sizes = {name: dict(enumerate(axes)) for name in inputs} | {name: {0: f"{name}s"} for name in outputs}
    file: Any = io.BytesIO()
    # The newer exporter takes ten times as long, and gives no faster graph.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=sizes,
            opset_version=_OPSET,
            dynamo=False,
        )
    return bytes(file.getvalue())
