"""Any Hugging Face model as an `Encoder`. Importing this module imports neither torch nor transformers."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.pairs import Sentence

from .hub import model_files

if TYPE_CHECKING:
    from .model import Transformer


class EncoderSource(Versioned):
    """Where to find an encoder again: `encoder` is a Hugging Face name or an absolute folder, `checksum` its digest."""

    description: str
    checksum: str
    encoder: str


class PretrainedEncoder:
    """A Hugging Face model, held as its files' bytes so that its digest and pickle outlive a library's version."""

    version = "64ae93147d86dfeb"  # of how it computes vectors; part of a trial's id

    def __init__(self, name: str, files: Mapping[str, bytes]) -> None:
        self.name, self._files = name, files
        self.dim, self.weight_count = self._frozen.dim, self._frozen.weight_count

    @property
    def source(self) -> str:
        return f"{self.name} ({self.weight_count:,} weights)"

    @cached_property
    def digest(self) -> str:
        return value_digest({name: hashlib.sha256(content).hexdigest() for name, content in self._files.items()})

    def restricted_to(self, sentences: Iterable[Sentence]) -> Self:
        return self

    def token_vectors(self, texts: Sequence[str], device: str, threads: int) -> list[NDArray[np.float32]]:
        """Special tokens have vectors too. A text too long for the model is read in parts, and loses no token."""
        return self._frozen.token_vectors(texts, device, threads)

    def known_share(self, sentence: Sentence) -> float:
        return self._frozen.known_share(sentence.text)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self._files.items():
            (folder / name).write_bytes(content)

    def load(self) -> "Transformer":
        """A copy of the model, which the caller may train."""
        from .model import Transformer

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            self.save(Path(scratch))
            try:
                return Transformer(Path(scratch))
            except ValueError as error:
                raise UserError(
                    f"The encoder {self.name} can't be used: {str(error).replace(scratch, self.name)}. "
                    "If it is damaged, fetch it again. If not, choose a text model that needs no code of its own."
                ) from None

    @cached_property
    def _frozen(self) -> "Transformer":
        return self.load()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_frozen"}


def open_encoder(model: str, folder: Path = Path()) -> PretrainedEncoder:
    """`model` is a folder, which may be relative to `folder`, or else a name on the Hugging Face hub."""
    try:
        files = {file.name: file.read_bytes() for file in model_files(model, folder)}
    except OSError as error:
        raise UserError(f"The encoder {model} can't be read: {error.filename}: {error.strerror}.") from None
    return PretrainedEncoder(model, files)


def reopen_encoder(source: EncoderSource, copy: Path | None = None) -> PretrainedEncoder:
    """The encoder of `source`, from the folder `copy` or else from where it came."""
    name = str(copy.absolute()) if copy else source.encoder
    encoder = open_encoder(name)
    if encoder.digest != source.checksum:
        raise UserError(
            f"{name} is not the encoder that was used: its digest is {encoder.digest}, not {source.checksum}. "
            "Restore that version of it."
        )
    return encoder
