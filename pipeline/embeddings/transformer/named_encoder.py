"""The encoder that the settings name, and how to find that very one again."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import Versioned

from ..settings import EncoderSettings

if TYPE_CHECKING:
    from .hugging_face import PretrainedEncoder


class EncoderSource(Versioned):
    """`encoder` is a Hugging Face name or an absolute folder. `checksum` is the encoder's digest."""

    description: str
    checksum: str
    encoder: str


@dataclass(frozen=True)
class NamedEncoder:
    """It takes the place of `Vectors`, as an encoder takes a table's."""

    table: "PretrainedEncoder"
    source: EncoderSource


def named_encoder(settings: EncoderSettings, folder: Path) -> NamedEncoder:
    """A relative folder starts at `folder`."""
    from .hugging_face import open_encoder

    encoder, local = open_encoder(settings.model, folder), folder / Path(settings.model).expanduser()
    name = str(local.resolve()) if local.is_dir() else settings.model
    return NamedEncoder(encoder, EncoderSource(description=encoder.source, checksum=encoder.digest, encoder=name))


def reopen_encoder(source: EncoderSource, copy: Path | None = None) -> "PretrainedEncoder":
    """From the folder `copy`, or else from where it came."""
    from .hugging_face import open_encoder

    name = str(copy.absolute()) if copy else source.encoder
    encoder = open_encoder(name)
    if encoder.digest != source.checksum:
        raise UserError(
            f"{name} is not the encoder that was used: its digest is {encoder.digest}, not {source.checksum}. "
            "Restore that version of it."
        )
    return encoder
