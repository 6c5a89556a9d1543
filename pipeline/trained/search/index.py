"""Encoded texts, in memory and on disk."""

import hashlib
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from mpsim.model.files import check_format, replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import parse_stored
from mpsim.pipeline.core.text import counted, size
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.reading.texts import Texts
from mpsim.pipeline.upgrade.indexes import INDEX_FORMAT, must_encode_again

from .matcher import Encoded, Matcher
from .pairing import Vectors

logger = logging.getLogger(__name__)

REMEDY = "Encode the texts again, with `mpsim index` or model.index(texts)."
_KEY = "mpsim.index"
_SIGNATURE = f'{{"__metadata__":{{"{_KEY}"'.encode()  # after the eight bytes that give the header's length


class _Header(Versioned):
    """The metadata of an index's file."""

    format: Annotated[int, Field(ge=1), AfterValidator(partial(check_format, newest=INDEX_FORMAT))] = INDEX_FORMAT
    model: str
    checksum: str | None = None


class _Entries(Versioned):
    """Its texts. They lie in a tensor of bytes, since safetensors limits the size of metadata."""

    texts: list[str]
    positions: list[int]
    blanks: list[int] = []
    ids: dict[int, str] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class TextIndex:
    """Texts that a model has encoded, for it to search again and again. `model.index(texts)` makes one.

    `encoded` has a row for each distinct text. `model` is the model's identity.
    """

    entries: Texts
    encoded: Encoded
    model: str

    @property
    def vectors(self) -> Vectors:
        """[distinct texts, dim], of unit length."""
        return self.encoded.directions

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<index of {counted(len(self), 'text')}>"

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the index to one file, whose path can then stand for the texts.

        Args:
            file: A new file, or another index to replace.
        """
        path = Path(file).expanduser()
        check_destination(path)
        own = self.entries
        entries = _Entries(texts=own.texts, positions=own.positions, blanks=own.blanks, ids=own.ids).model_dump_json()
        tensors: dict[str, NDArray[Any]] = {
            "vectors": self.vectors,
            "lengths": self.encoded.lengths,
            "entries": np.frombuffer(entries.encode(), np.uint8),
        }
        header = _Header(model=self.model, checksum=_checksum(tensors))
        try:
            with replacing(path) as scratch:
                scratch.touch()
                mode = scratch.stat().st_mode  # the umask's; safetensors writes for the owner alone
                save_file(tensors, scratch, {_KEY: header.model_dump_json()})
                scratch.chmod(mode)
        except (OSError, SafetensorError) as error:
            needed = size(sum(tensor.nbytes for tensor in tensors.values()))
            raise UserError(
                f"Can't write {path}: {getattr(error, 'strerror', None) or error}. "
                f"Choose a folder that you may write to, with room for {needed}."
            ) from None
        logger.info(f"Saved {counted(len(self), 'encoded text')} in {path} ({size(path.stat().st_size)}).")


def load_index(path: Path, model: str, matcher: Matcher) -> tuple[Texts, Encoded | None]:
    """The texts that the model with this identity encoded, and their vectors unless those must be computed again."""
    try:
        with safe_open(path, "numpy") as file:
            header = parse_stored(_Header, file.metadata()[_KEY].encode(), str(path), REMEDY)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (it is no mapping)
    except SafetensorError as error:
        raise UserError(f"{path} is cut off or damaged ({error}). {REMEDY}") from None
    if header.model != model:
        raise UserError(f"{path}: another model encoded these texts. {REMEDY}")
    entries = parse_stored(_Entries, tensors.get("entries", np.empty(0)).tobytes(), str(path), REMEDY)
    texts = Texts(entries.texts, entries.positions, entries.blanks, entries.ids)
    if must_encode_again(path, header.format):
        return texts, None
    if header.checksum != _checksum(tensors):
        raise UserError(f"{path} is damaged: its content doesn't match its checksum. {REMEDY}")
    # Only the longest text may show a change in how long texts are read.
    checked = {0, int(np.argmax([len(text) for text in texts.distinct]))} if texts else set()
    if not all(matcher.reproduces(tensors["vectors"][number], texts.distinct[number]) for number in checked):
        raise UserError(f"{path}: this model, in this release of mpsim, gives other vectors. {REMEDY}")
    return texts, Encoded(tensors["vectors"], tensors["lengths"])


def is_index(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a long sentence)
        return False
    with path.open("rb") as file:
        return file.read(8 + len(_SIGNATURE))[8:] == _SIGNATURE


def check_destination(path: Path) -> None:
    if path.exists() and not is_index(path):
        raise UserError(f"{path} exists, and is not an index of texts. Choose another file.")


def _checksum(tensors: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
        digest.update(np.ascontiguousarray(tensor).data)
    return digest.hexdigest()
