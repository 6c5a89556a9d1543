"""A model's folder appears whole or not at all, never replaces the user's work, and is checked before it is used."""

import itertools
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import checksum, value_digest, visible_files, write_text
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned, flatten
from mpsim.pipeline.systems.registry import is_file_name
from mpsim.pipeline.upgrade.ids import with_added_settings
from mpsim.pipeline.upgrade.models import inferred_seal

from .description import CARD, DESCRIPTION, GRAPH, REMEDY, SEAL, SYSTEM, WEIGHTS, ModelDescription

_MOST_LISTED = 10
# These keys of model.json have no bearing on the weights, or are checked against the files.
_EDITABLE = re.compile(
    r"format|bundled|(history|files)\..*|calibration\.threshold|tables\..*\.(path|urls|encoder|description)"
)


class _Seal(Versioned):
    """seal.json: the `values` of model.json that the weights go with, and digests of that file and of the card."""

    values: dict[str, Any]
    description: str
    card: str


def check_destination(out: Path, overwrite: bool) -> None:
    """Refuse a place that can't take a model. Even `overwrite` replaces nothing but what mpsim wrote."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, and a model is a folder. Choose another --out.")
    if out.is_dir() and any(out.iterdir()):
        if not ((out / DESCRIPTION).exists() and any((out / name).exists() for name in (WEIGHTS, GRAPH))):
            raise UserError(f"{out} is not empty, and is not a saved model. Choose another --out.")
        if not overwrite:
            raise UserError(f"{out} already holds a model. Choose another --out, or add --overwrite.")
        work = "".join(f"\n  {each}" for each in itertools.islice(_users_work(out), _MOST_LISTED))
        if work:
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
    with replacing(out.resolve()) as new:
        new.mkdir()
        yield new
        for file in filter(Path.is_file, new.rglob("*")):
            shutil.copymode(new / DESCRIPTION, file)  # the umask's mode; safetensors writes for the owner alone
            with file.open("r+b") as written:  # Windows syncs only a file that is open for writing
                os.fsync(written.fileno())
        try:
            check_destination(out, overwrite)
        except UserError as error:
            # The place was taken during the training, whose result should not be lost.
            raise UserError(f"{error} The new model is in {rescue(new, out)}.") from None


def rescue(folder: Path, out: Path, suffix: str = "") -> Path:
    """Move a folder that would be deleted to a new name beside `out`."""
    return folder.rename(beside(out, suffix))


def beside(out: Path, suffix: str) -> Path:
    return Path(f"{out.resolve()}{suffix}-{secrets.token_hex(4)}")


def write_description(folder: Path, description: ModelDescription) -> None:
    """Complete a new folder with its seal, its card, and a model.json that has the checksums of the other files."""
    from .card import model_card  # loading a model should not wait for the report's writers

    card = model_card(description)
    values = flatten(description.model_dump(mode="json"))
    sealed = {key: value for key, value in values.items() if not _EDITABLE.fullmatch(key)}
    write_stored(_Seal(values=sealed, description=_digest(description), card=value_digest(card)), folder / SEAL)
    files = {name: checksum(file) for name, file in visible_files(folder).items()}
    write_text(folder / CARD, card)
    write_stored(description.model_copy(update={"files": files}), folder / DESCRIPTION, indent=2)


def read_description(folder: Path, trust_code: bool) -> ModelDescription:
    """The description of the model in `folder`, once its files and values are found to be as they were saved."""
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
    if is_file_name(description.system) and not trust_code:
        raise UserError(
            f"{folder} holds Python code, in {folder / SYSTEM}, and using the model runs it. "
            "If you trust that code, add --trust-code or, in Python, trust_code=True."
        )
    values = flatten(description.model_dump(mode="json"))
    for key, saved in _read_seal(folder, description).values.items():
        if values.get(key) != saved:
            raise UserError(
                f"{folder / DESCRIPTION}: {key} is {json.dumps(values.get(key)):.80}, but the weights were saved with "
                f"{json.dumps(saved):.80}. Undo the edit, or train a new model."
            )
    return description.model_copy(update={"settings": with_added_settings(description.system, description.settings)})


def _users_work(folder: Path) -> Iterator[str]:
    """A sentence on each thing in a model's folder that someone has added or edited since it was saved."""
    remedy = "Without it, your files can't be told from the model's. Delete the folder, or choose another --out."
    description = read_stored(ModelDescription, folder / DESCRIPTION, remedy)
    seal = _read_seal(folder, description)
    if _digest(description) != seal.description:
        yield f"{folder / DESCRIPTION} has been edited."
    if (folder / CARD).exists() and value_digest(_read_card(folder)) != seal.card:
        yield f"{folder / CARD} has been edited."
    for name, saved in description.files.items():
        # Nobody edits tensors in place: those that differ are damaged, which is a reason to overwrite.
        if not name.endswith(".safetensors") and (folder / name).is_file() and checksum(folder / name) != saved:
            yield f"{folder / name} has been edited."
    own = {folder / name for name in (DESCRIPTION, CARD, WEIGHTS, *description.files)}
    own |= {parent for path in own for parent in path.parents}
    for path in sorted(folder.rglob("*")):
        if path not in own and path.parent in own and path.name != ".DS_Store":
            yield f"{path} is not part of the model."


def _read_seal(folder: Path, description: ModelDescription) -> _Seal:
    if (folder / SEAL).exists():
        return read_stored(_Seal, folder / SEAL, REMEDY)
    from .card import model_card

    inferred = inferred_seal(description.model_dump(mode="json"), _read_card(folder), model_card(description))
    return _Seal(description=_digest(description), **inferred)


def _read_card(folder: Path) -> str:
    return (folder / CARD).read_text("utf-8", errors="replace") if (folder / CARD).is_file() else ""


def _digest(description: ModelDescription) -> str:
    return value_digest(description.model_dump(mode="json", exclude={"files"}, exclude_defaults=True))
