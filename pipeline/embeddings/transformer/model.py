"""A Hugging Face model and its tokenizer, loaded from a folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mpsim.model.memory import memory_shortage
from mpsim.model.training.loop import cpu_settings
from mpsim.model.transformer.token_reader import SPECIAL, TokenReader, Tokens, by_length
from mpsim.pipeline.core.errors import UserError

from .hub import calling_hugging_face, first_line

MOST_TOKENS = 512  # read at once, even by a model that takes more: attention's cost grows with their square
_TEXTS_AT_ONCE = 512
_SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Transformer:
    """A loaded model with its tokenizer. `reader` is the torch module that gives token vectors."""

    def __init__(self, folder: Path) -> None:
        """Raises ValueError if the folder holds no model that gives a vector for each token of a text."""
        with raising_value_errors():
            with calling_hugging_face():
                self.model, self._tokenizer = _load_model(folder), _load_tokenizer(folder)
            if max(self._tokenizer.get_vocab().values()) >= len(self.model.get_input_embeddings().weight):
                raise ValueError("its tokenizer has tokens that its weights lack")
            takes_types = "token_type_ids" in self._tokenizer.model_input_names
            self.reader = TokenReader(self.model, self.most_tokens, takes_types)
            self.dim = int(self.token_vectors(["a"], "cpu", threads=1)[0].shape[1])

    @property
    def weight_count(self) -> int:
        return int(self.model.num_parameters())

    @property
    def most_tokens(self) -> int:
        """How many tokens of a text it reads at once."""
        limits = (
            MOST_TOKENS,
            self._tokenizer.model_max_length,
            getattr(self.model.config, "max_position_embeddings", 0),
        )
        return min(int(limit) for limit in limits if limit and limit > 0)  # "no limit" is written None, 0 or -1

    def tokens(self, text: str, second: str | None = None) -> Tokens:
        encoding = self._tokenizer.backend_tokenizer.encode(text, second)
        sides = [SPECIAL if side is None else side for side in encoding.sequence_ids]
        return Tokens(*np.array([encoding.ids, encoding.type_ids, sides], np.int64))

    def known_share(self, text: str) -> float:
        """The share of the text's characters that don't become the token for anything unknown."""
        encoding = self._tokenizer.backend_tokenizer.encode(text, add_special_tokens=False)
        lengths = np.array([end - start for start, end in encoding.offsets])
        unknown = np.array(encoding.ids) == self._tokenizer.unk_token_id
        return float(1 - lengths[unknown].sum() / max(1, lengths.sum()))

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
            self._tokenizer.save_pretrained(folder)


@contextmanager
def raising_value_errors() -> Iterator[None]:
    """For loading a model, where the libraries raise errors of any class, a bare Exception among them."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or memory_shortage(error):
            raise
        raise ValueError(first_line(error)) from error


def without_kernels(config: Any) -> dict[str, Any]:
    """The arguments with which loading a model of this config fetches no compiled code from the hub.

    The library would do so on a GPU whenever a model with `use_kernels` changes mode, and anywhere for an attention
    that the config names. `local_files_only` stops neither.
    """
    attention = config._attn_implementation if config._attn_implementation in ("eager", "sdpa") else None
    return {"use_kernels": False, "kernel_config": None, "attn_implementation": attention}


def _load_model(folder: Path) -> Any:
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder, **_SAFELY)
    # Of a model such as T5 or CLIP, only the part that reads text is wanted.
    has_text_part = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    loader = transformers.AutoModelForTextEncoding if has_text_part else transformers.AutoModel
    model, report = loader.from_pretrained(
        folder,
        dtype=torch.float32,
        use_safetensors=True,
        output_loading_info=True,
        **without_kernels(config),
        **_SAFELY,
    )
    # The library fills gaps with random numbers. Only the pooler's output is never read.
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler")):
        raise ValueError(f"{len(missing)} of its tensors are missing, such as {missing[0]}")
    for weight in model.parameters():
        weight.data = weight.data.clone()  # out of the memory-mapped file, which may go away
    return model


def _load_tokenizer(folder: Path) -> Any:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ValueError("its tokenizer has no form that the tokenizers library runs")
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.no_padding()
    return tokenizer
