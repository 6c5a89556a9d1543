"""Encoded texts, in memory and on disk."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from mpsim.model.files import replacing
from mpsim.pipeline.core.display import size
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import parse_stored
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.reading.texts import Texts

from .pairing import Vectors

logger = logging.getLogger(__name__)

REMEDY = "Encode the texts again, with `mpsim index` or model.index(texts)."
_KEY = "mpsim.index"
_SIGNATURE = f'{{"__metadata__":{{"{_KEY}"'.encode()  # after the eight bytes that give the header's length


class _Header(Versioned):
    """The metadata of an index's file."""

    model: str


class _Entries(Versioned):
    """Its texts. They lie in a tensor of bytes, since safetensors limits the size of metadata."""

    texts: list[str]
    positions: list[int]


@dataclass(frozen=True, eq=False, repr=False)
class TextIndex:
    """Texts that a model has encoded, for it to search again and again. `model.index(texts)` makes one.

    `vectors` has a row for each distinct text. `model` is the id of the trial that trained the model.
    """

    entries: Texts
    vectors: Vectors
    model: str

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<index of {counted(len(self), 'text')}>"

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write one file, whose path can then stand for the texts. It replaces nothing but another index."""
        check_destination(path := Path(file).expanduser())
        entries = _Entries(texts=self.entries.texts, positions=self.entries.positions).model_dump_json().encode()
        tensors: dict[str, NDArray[Any]] = {"vectors": self.vectors, "entries": np.frombuffer(entries, np.uint8)}
        with replacing(path) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode  # the umask's; safetensors writes for the owner alone
            save_file(tensors, scratch, {_KEY: _Header(model=self.model).model_dump_json()})
            scratch.chmod(mode)
        logger.info(f"Saved {counted(len(self), 'encoded text')} in {path} ({size(path.stat().st_size)}).")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "numpy") as file:
                header = parse_stored(_Header, file.metadata()[_KEY].encode(), str(path), REMEDY)
                entries = parse_stored(_Entries, file.get_tensor("entries").tobytes(), str(path), REMEDY)
                vectors = file.get_tensor("vectors")
        except SafetensorError as error:
            raise UserError(f"{path} is cut off or damaged ({error}). {REMEDY}") from None
        index = cls(Texts(entries.texts, entries.positions), vectors, header.model)
        fits = vectors.shape[:-1] == (len(index.entries.distinct),) and len(entries.positions) == len(index)
        if not (fits and np.isfinite(vectors).all()):
            raise UserError(f"{path} is damaged: its vectors don't fit its texts. {REMEDY}")
        return index


def is_index(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a long sentence)
        return False
    with path.open("rb") as file:
        return file.read(8 + len(_SIGNATURE))[8:] == _SIGNATURE


def check_destination(path: Path) -> None:
    if path.exists() and not is_index(path):
        raise UserError(f"{path} exists, and is not an index of texts. Choose another file.")
