"""A Hugging Face model and its tokenizer, loaded from a folder."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mpsim.model.memory import memory_shortage
from mpsim.model.training.loop import cpu_settings
from mpsim.model.transformer.packed import MODEL_TYPES, PackedEncoder
from mpsim.model.transformer.token_reader import LogitReader, TokenReader, Tokens, by_length, shorter_fits
from mpsim.pipeline.core.errors import UserError, first_line

from ..coverage import known_token_share
from .hub import calling_hugging_face

MOST_TOKENS = 512  # read at once, even by a model that takes more: attention's cost grows with their square
_TEXTS_AT_ONCE = 512
_MOST_ADDED_TOKENS = 8  # that a tokenizer puts around a text or a pair
_SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Transformer:
    """A loaded model with its tokenizer. `reader` is the torch module that gives token vectors."""

    def __init__(self, folder: Path, *, with_head: bool = False, digest: str | None = None) -> None:
        """Raises ValueError if the folder holds no model that gives a vector for each token of a text.

        `with_head`, the model is the whole classifier that was published, and `logit_reader` runs it. With the `digest`
        of the folder's files, the work of frozen layers can be remembered.
        """
        with raising_value_errors():
            with calling_hugging_face():
                self.model, self.tokenizer = _load_model(folder, with_head), _load_tokenizer(folder)
            if max(self.tokenizer.get_vocab().values()) >= len(self.model.get_input_embeddings().weight):
                raise ValueError("its tokenizer has tokens that its weights lack")
            self.labels, self._unknown_id = published_labels(folder), self.tokenizer.unk_token_id
            self._takes_types = "token_type_ids" in self.tokenizer.model_input_names
            body = self.model.base_model if with_head else self.model
            _pack(body, digest)
            self.reader = TokenReader(body, self.most_tokens, self._takes_types)
            self.dim = int(self.token_vectors(["a"], "cpu", threads=1)[0].shape[1])

    def logit_reader(self) -> LogitReader:
        self.model.config.pad_token_id = self.padding_id  # a model that reads left to right finds a text's end by it
        return LogitReader(self.model, self.most_tokens, self._takes_types, self.padding_id)

    @property
    def padding_id(self) -> int:
        own = getattr(self.model.config, "pad_token_id", None)
        return int(self.tokenizer.pad_token_id or 0 if own is None else own)

    @property
    def weight_count(self) -> int:
        return int(self.model.num_parameters())

    @property
    def most_tokens(self) -> int:
        """How many tokens of a text it reads at once."""
        limits = (
            MOST_TOKENS,
            self.tokenizer.model_max_length,
            getattr(self.model.config, "max_position_embeddings", 0),
        )
        return min(int(limit) for limit in limits if limit and limit > 0)  # "no limit" is written None, 0 or -1

    def tokens(self, text: str, second: str | None = None) -> Tokens:
        return Tokens.of(self.tokenizer.backend_tokenizer.encode(text, second))

    def exceeds(self, most: int, text: str, second: str | None = None) -> bool:
        """Whether the text, or the pair, has more than `most` tokens."""
        # No token is shorter than a byte, so few texts need to be tokenised.
        if len(f"{text}{second or ''}".encode()) + _MOST_ADDED_TOKENS <= most:
            return False
        return len(self.tokens(text, second).ids) > most

    def repeats_a_text(self, a: str, b: str) -> bool:
        """Whether the pair is read in several windows, with its shorter text whole in each."""
        return self.exceeds(self.most_tokens, a, b) and shorter_fits(self.tokens(a, b).sides, self.most_tokens)

    def parts(self, text: str, prompt: str, most: int) -> list[str]:
        """The text in parts of about equal length, each of which has at most `most` tokens after the `prompt`."""
        if len(text) < 2 or not self.exceeds(most, prompt + text):
            return [text]
        room = most - len(self.tokens(prompt).ids)
        if room < 1:
            raise UserError(f"The encoder reads {most} tokens at once, and its prompt takes them all. Shorten that.")
        encoding = self.tokenizer.backend_tokenizer.encode(text, add_special_tokens=False)
        starts, words = np.array([start for start, _ in encoding.offsets]), np.array(encoding.word_ids)
        count = max(2, math.ceil(len(starts) / room))
        cuts = np.arange(1, count) * len(starts) // count
        # Between words, unless a word is too long for that, as in a script without spaces.
        word_starts = np.searchsorted(words, words[cuts])
        cuts = np.where(cuts - word_starts < room // 4, word_starts, cuts)
        inner = sorted(set(starts[cuts].tolist()) - {0, len(text)}) or [len(text) // 2]
        # A part may come to more tokens on its own than it had in the text.
        return [
            part
            for start, end in pairwise([0, *inner, len(text)])
            for part in self.parts(text[start:end], prompt, most)
        ]

    def known_share(self, text: str) -> float:
        return known_token_share(self.tokenizer.backend_tokenizer, text, self._unknown_id)

    @torch.no_grad()
    def token_vectors(self, texts: Sequence[str], device: str, threads: int) -> list[NDArray[np.float32]]:
        tokenised = [self.tokens(text) for text in texts]
        self.reader.to(device).eval()
        found: dict[int, NDArray[np.float32]] = {}
        with cpu_settings(threads):
            for chosen in by_length(tokenised, _TEXTS_AT_ONCE):
                batch = [tokenised[number] for number in chosen]
                ends = np.cumsum([len(text.ids) for text in batch])
                found.update(zip(chosen.tolist(), np.split(self.reader(batch).cpu().numpy(), ends[:-1]), strict=True))
        return [found[number] for number in range(len(texts))]

    def mean_vectors(self, texts: Sequence[str], device: str, threads: int) -> NDArray[np.float32]:
        """[texts, dim]: the mean of each text's token vectors, or zero if it has no token."""
        means = np.empty((len(texts), self.dim), np.float32)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = self.token_vectors(texts[start : start + _TEXTS_AT_ONCE], device, threads)
            for row, vectors in enumerate(some, start):
                means[row] = vectors.sum(axis=0, dtype=np.float64) / max(1, len(vectors))
        return means

    def save(self, folder: Path) -> None:
        with calling_hugging_face():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)


@contextmanager
def raising_value_errors() -> Iterator[None]:
    """For loading a model, where the libraries raise errors of any class, a bare Exception among them."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or memory_shortage(error):
            raise
        raise ValueError(first_line(error)) from error


def without_kernels(folder: Path) -> dict[str, Any]:
    """The arguments with which loading the model in this folder fetches no compiled code from the hub.

    The library would do so on a GPU whenever a model with `use_kernels` changes mode, and anywhere for an attention
    that the config names. `local_files_only` stops neither.
    """
    named = json.loads((folder / "config.json").read_bytes()).get("attn_implementation")
    attention = named if named in ("eager", "sdpa") else None
    return {"use_kernels": False, "kernel_config": None, "attn_implementation": attention}


def published_labels(folder: Path) -> list[str]:
    """The names of the outputs of the classification head of the model in this folder. Most encoders have none."""
    with calling_hugging_face(), raising_value_errors():
        import transformers

        config = transformers.AutoConfig.from_pretrained(folder, **_SAFELY)
    if not any(name.endswith("ForSequenceClassification") for name in config.architectures or ()):
        return []
    return [str(name) for _, name in sorted(config.id2label.items())]


def _load_model(folder: Path, with_head: bool) -> Any:
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, **_SAFELY)
    loader: Any = transformers.AutoModel
    if with_head:
        loader = transformers.AutoModelForSequenceClassification
    elif type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        loader = transformers.AutoModelForTextEncoding  # of a model such as T5 or CLIP, the part that reads text
    model, report = loader.from_pretrained(
        folder,
        dtype=torch.float32,
        use_safetensors=True,
        output_loading_info=True,
        **without_kernels(folder),
        **_SAFELY,
    )
    # The library fills gaps with random numbers. Only a head reads the pooler's output.
    if missing := sorted(name for name in report["missing_keys"] if with_head or not name.startswith("pooler")):
        raise ValueError(f"{len(missing)} of its tensors are missing, such as {missing[0]}")
    for weight in model.parameters():
        weight.data = weight.data.clone()  # out of the memory-mapped file, which may go away
    return model


def _pack(body: Any, digest: str | None) -> None:
    """Replace the layers of a model such as BERT or MPNet by ones that skip padding."""
    from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions as Output

    if body.config.model_type in MODEL_TYPES and not getattr(body.config, "is_decoder", False):
        body.encoder = PackedEncoder(body.encoder, Output, digest).eval()


def _load_tokenizer(folder: Path) -> Any:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ValueError("its tokenizer has no form that the tokenizers library runs")
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer
