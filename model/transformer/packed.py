"""The layers of BERT or MPNet on a CPU, with a batch's tokens laid end to end, so that no work goes into padding."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, groupby, takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .memo import IN_USE, Memo

MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "mpnet")
_UNSEEN = -1e30  # a bias below this hides a token
_ROW_STEP = 64  # oneDNN keeps a bfloat16 kernel for each number of rows that it has met


class Text(NamedTuple):
    """One text between two layers: its vectors, [tokens, dim], and any biases of its attention, [tokens, tokens]."""

    vectors: Tensor
    biases: Tensor | None


class PackedEncoder(nn.Module):
    """Stands in for the library's `stack` of layers, with the same weights under the same names.

    `output` is the library's class of result. `digest` identifies the weights as they were loaded. With one, the
    frozen lower layers can be remembered.
    """

    def __init__(self, stack: Any, output: Callable[..., Any], digest: str | None = None) -> None:
        super().__init__()
        self.layer, self.relative_attention_bias = stack.layer, getattr(stack, "relative_attention_bias", None)
        self._padded, self._by_distance = stack.forward, getattr(stack, "compute_position_bias", None)
        self._output, self._digest = output, digest

    def packs(self, device: torch.device) -> bool:
        """A GPU would wait to learn the lengths, only the library's attention has dropout, and a trace fixes them."""
        return device.type == "cpu" and not self.training and not torch.jit.is_tracing()  # type: ignore[attr-defined]

    def forward(self, hidden: Tensor, attention_mask: Tensor | None = None, first_only: bool = False, **_: Any) -> Any:
        """`hidden` is [texts, width, dim]. The mask is [texts, 1, width, width], of truth values or of biases.

        With `first_only`, the last layer may leave every token but each text's first at zero.
        """
        if not self.packs(hidden.device):
            return self._output(last_hidden_state=self._padded(hidden, attention_mask)[0])

        real, texts = _without_padding(hidden, attention_mask)
        through = partial(_through, by_distance=self._by_distance(hidden[:1]) if self._by_distance else None)
        memo, frozen = IN_USE.get(), []
        if memo is not None and self._digest and not hidden.requires_grad:
            frozen = list(takewhile(_is_frozen, self.layer))
            texts = _remembered(through, frozen, texts, memo, self._digest) if frozen else texts
        first_only = first_only and len(frozen) < len(self.layer)
        vectors = through(self.layer[len(frozen) :], texts, first_only=first_only)
        if first_only:
            real = real & (real.cumsum(1) == 1)
        return self._output(last_hidden_state=vectors.new_zeros(hidden.shape).index_put((real,), vectors))


def skips_padding(module: nn.Module) -> bool:
    """Whether the module's transformer, where and as it is now, does no work on padding."""
    device = next(module.parameters()).device
    return any(isinstance(part, PackedEncoder) and part.packs(device) for part in module.modules())


def _is_frozen(layer: nn.Module) -> bool:
    return not any(weight.requires_grad for weight in layer.parameters())


def _without_padding(hidden: Tensor, mask: Tensor | None) -> tuple[Tensor, list[Text]]:
    """Which places of [texts, width] hold a token, and each text."""
    if mask is None:
        return torch.ones(hidden.shape[:2], dtype=torch.bool), [Text(vectors, None) for vectors in hidden]
    has_biases, mask = mask.is_floating_point(), mask.expand(-1, -1, hidden.shape[1], -1)  # one row may stand for all
    real = mask[:, 0, 0] > _UNSEEN if has_biases else mask[:, 0, 0]
    parts = hidden[real].split(real.sum(1).tolist())
    return real, [
        Text(vectors, biases[0, own][:, own] if has_biases else None)
        for vectors, biases, own in zip(parts, mask, real, strict=True)
    ]


def _remembered(
    through: Callable[..., Tensor], layers: Sequence[Any], texts: list[Text], memo: Memo, digest: str
) -> list[Text]:
    """The texts after frozen layers, whose result depends on nothing but their input."""
    start = f"{digest} {len(layers)} {torch.is_autocast_enabled('cpu')}".encode()
    keys = [hashlib.sha256(start + b"".join(_bytes(part) for part in text)).digest() for text in texts]
    new = {key: text for key, text in zip(keys, texts, strict=True) if key not in memo.known}
    found = {key: memo.known[key] for key in keys if key not in new}
    if new:
        outputs = through(layers, list(new.values())).split([len(text.vectors) for text in new.values()])
        for key, vectors in zip(new, outputs, strict=True):
            found[key] = vectors
            memo.add(key, vectors)
    return [Text(found[key], text.biases) for key, text in zip(keys, texts, strict=True)]


def _bytes(tensor: Tensor | None) -> bytes:
    return b"" if tensor is None else tensor.numpy().tobytes()


def _through(layers: Sequence[Any], texts: list[Text], by_distance: Tensor | None, first_only: bool = False) -> Tensor:
    """[tokens, dim]: the vectors of all the texts after these layers, end to end; or just of their first tokens.

    `by_distance`, [1, heads, width, width], is what MPNet adds to the attention of any text.
    """
    hidden = torch.cat([text.vectors for text in texts])
    firsts = [0, *accumulate(len(text.vectors) for text in texts[:-1])]
    count = len(hidden)
    spare = -count % _ROW_STEP if torch.is_autocast_enabled("cpu") else 0
    if spare:  # as texts of one token
        texts = [*texts, *[Text(hidden.new_zeros(1, hidden.shape[1]), None)] * spare]
        hidden = functional.pad(hidden, (0, 0, 0, spare))
    # Neighbours of one length attend in one call.
    runs = [list(run) for _, run in groupby(texts, lambda text: (len(text.vectors), text.biases is None))]
    sizes = [len(run) * len(run[0].vectors) for run in runs]
    biases = [_biases(run, by_distance) for run in runs]
    for layer in layers:
        heads, projections, mix = _parts(layer.attention)
        by_run = [project(hidden).to(hidden.dtype).split(sizes) for project in projections]
        with torch.autocast("cpu", enabled=False):  # in bfloat16, short texts' gradients take ten times as long
            attended = [
                _attend(inputs, bias, len(run), heads) for run, bias, *inputs in zip(runs, biases, *by_run, strict=True)
            ]
        rows = firsts if first_only and layer is layers[-1] else slice(None)
        hidden = mix(torch.cat(attended)[rows], hidden[rows])
        hidden = layer.output(layer.intermediate(hidden), hidden)
    return hidden[:count]


def _biases(run: Sequence[Text], by_distance: Tensor | None) -> Tensor | None:
    """What is added to the attention's scores, in texts of one length."""
    own, length = [text.biases for text in run if text.biases is not None], len(run[0].vectors)
    terms = [torch.stack(own)[:, None]] if own else []
    terms += [] if by_distance is None else [by_distance[..., :length, :length]]
    return reduce(torch.add, terms) if terms else None


def _parts(attention: Any) -> tuple[int, Sequence[nn.Module], Callable[[Tensor, Tensor], Tensor]]:
    """The number of heads, what makes queries, keys and values, and what mixes the heads into the layer's input."""
    if own := getattr(attention, "self", None):
        return own.num_attention_heads, (own.query, own.key, own.value), attention.output
    own = attention.attn  # MPNet's
    return own.num_attention_heads, (own.q, own.k, own.v), lambda new, old: attention.LayerNorm(own.o(new) + old)


def _attend(inputs: Sequence[Tensor], biases: Tensor | None, texts: int, heads: int) -> Tensor:
    """The queries, keys and values of so many `texts` of one length, each [tokens, dim] -> [tokens, dim]."""
    tokens, dim = inputs[0].shape
    queries, keys, values = (each.view(texts, tokens // texts, heads, dim // heads).transpose(1, 2) for each in inputs)
    return functional.scaled_dot_product_attention(queries, keys, values, biases).transpose(1, 2).reshape(tokens, dim)
