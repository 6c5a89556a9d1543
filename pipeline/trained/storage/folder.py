"""A model's folder appears whole or not at all, and is checked before it is used."""

import itertools
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import checksum
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.systems.registry import is_file_name

from .description import CARD, DESCRIPTION, REMEDY, SYSTEM, WEIGHTS, ModelDescription
from .seal import card_is_edited, description_is_edited

_MOST_LISTED = 10


def check_destination(out: Path, overwrite: bool) -> None:
    """Refuse a place that can't take a model. Even `overwrite` replaces nothing but what mpsim wrote."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, and a model is a folder. Choose another --out.")
    if out.is_dir() and (entries := {entry.name for entry in out.iterdir()}):
        if not {DESCRIPTION, WEIGHTS} <= entries:
            raise UserError(f"{out} is not empty, and is not a saved model. Choose another --out.")
        if not overwrite:
            raise UserError(f"{out} already holds a model. Choose another --out, or add --overwrite.")
        if work := "".join(f"\n  {each}" for each in itertools.islice(_users_work(out), _MOST_LISTED)):
            raise UserError(f"--overwrite would delete your work:{work}\nMove it away, or choose another --out.")
    place = out.resolve()
    if place == Path.cwd() or place.is_mount():
        raise UserError(f"{out} is the current folder or a mount point. Choose a new folder inside it as --out.")
    nearest = next(parent for parent in place.parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"{out} can't be made: {nearest} is not a folder that you may write to. Choose another --out.")


@contextmanager
def creating(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `out` if the block succeeds."""
    with replacing(place := out.resolve()) as new:
        new.mkdir()
        yield new
        _settle(new)
        try:
            check_destination(out, overwrite)
        except UserError as error:
            # The place was taken during the training, whose result should not be lost.
            raise UserError(f"{error} The new model is in {rescue(new, place)}.") from None


def rescue(folder: Path, place: Path) -> Path:
    """Move a folder that would be deleted to a new name, which starts as that of `place`."""
    return folder.rename(place.with_name(f"{place.name}-{secrets.token_hex(4)}"))


def checksums(folder: Path) -> dict[str, str]:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and not file.name.startswith("."))
    return {file.relative_to(folder).as_posix(): checksum(file) for file in files}


def read_checked(folder: Path) -> ModelDescription:
    """The description of the model in `folder`, once each of its files has the right checksum."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name one that `mpsim train` or `mpsim export` wrote.")
    if not (folder / DESCRIPTION).is_file():
        raise UserError(f"{folder} is not a saved model: it has no {DESCRIPTION}. Name the folder that holds one.")
    description = read_stored(ModelDescription, folder / DESCRIPTION, REMEDY)
    for name, expected in description.files.items():
        if not (folder / name).is_file():
            raise UserError(f"{folder / name} is missing. {REMEDY}")
        if checksum(folder / name) != expected:
            raise UserError(f"{folder / name} is cut off or altered: its checksum is wrong. {REMEDY}")
    return description


def check_trust(folder: Path, description: ModelDescription, trust_code: bool) -> None:
    if is_file_name(description.system) and not trust_code:
        raise UserError(
            f"{folder} holds Python code, in {folder / SYSTEM}, and using the model runs it. "
            "If you trust that code, add --trust-code or, in Python, trust_code=True."
        )


def _users_work(folder: Path) -> Iterator[str]:
    """A sentence on each thing in a model's folder that someone has added or edited since it was saved."""
    remedy = "Without it, your files can't be told from the model's. Delete the folder, or choose another --out."
    description = read_stored(ModelDescription, folder / DESCRIPTION, remedy)
    own = {Path(DESCRIPTION), Path(CARD), Path(WEIGHTS), *map(Path, description.files)}
    own |= {parent for name in own for parent in name.parents}
    for path in sorted(folder.rglob("*")):
        if (name := path.relative_to(folder)) not in own:
            if name.parent in own and path.name != ".DS_Store":
                yield f"{path} is not part of the model."
        elif _is_edited(folder, name, description):
            yield f"{path} has been edited."


def _is_edited(folder: Path, name: Path, description: ModelDescription) -> bool:
    if name == Path(CARD):
        return card_is_edited(folder, description)
    if name == Path(DESCRIPTION):
        return description_is_edited(folder, description)
    # Nobody edits tensors in place: those that differ are damaged, which is a reason to overwrite.
    saved = description.files.get(name.as_posix())
    return saved is not None and name.suffix != ".safetensors" and checksum(folder / name) != saved


def _settle(folder: Path) -> None:
    """Put the files on the disk before the rename, and let the umask rule: safetensors writes for the owner alone."""
    for file in folder.rglob("*"):
        if file.is_file():
            shutil.copymode(folder / DESCRIPTION, file)
            with file.open("r+b") as written:  # Windows syncs only a file that is open for writing
                os.fsync(written.fileno())
