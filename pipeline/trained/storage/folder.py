"""A model's folder appears whole or not at all, and is checked before it is used."""

import itertools
import json
import math
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import checksum, value_digest
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned, flatten
from mpsim.pipeline.systems.registry import is_file_name

from .card import model_card
from .description import CARD, DESCRIPTION, REMEDY, SEAL, SYSTEM, WEIGHTS, ModelDescription

_MOST_LISTED = 10
# These keys of model.json have no bearing on the weights, or are checked against the files.
_FREE = re.compile(
    r"format|bundled|(history|files)\..*|calibration\.threshold|tables\..*\.(path|urls|encoder|description)"
)
_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
_FINEST_ERROR = 1e-6  # of the score range: no network comes this close in every epoch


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


class Seal(Versioned):
    """seal.json: the `values` of model.json that the weights go with, and digests of that file and of the card."""

    values: dict[str, Any]
    description: str
    card: str


def write_seal(folder: Path, description: ModelDescription) -> None:
    seal = Seal(
        values=_values(description), description=_digest(description), card=value_digest(model_card(description))
    )
    write_stored(seal, folder / SEAL)


def description_is_edited(folder: Path, description: ModelDescription) -> bool:
    return (seal := _seal(folder)) is not None and seal.description != _digest(description)


def card_is_edited(folder: Path, description: ModelDescription) -> bool:
    card = _card(folder)
    if seal := _seal(folder):
        return value_digest(card) != seal.card
    # The first release wrote no seal, and the same card but for this line.
    return card.replace("from mpsim.pipeline import load", "from mpsim import load") != model_card(description)


def check_values(folder: Path, description: ModelDescription) -> None:
    """Refuse a model.json whose values are not those that the model was saved with."""
    if seal := _seal(folder):
        witnesses = {SEAL: seal.values}
    else:
        _check_errors(folder, description)
        notes = _stated_range("\n".join(description.history.notes), "The labels are scores", description)
        witnesses = {"its own history.notes": notes, CARD: _stated_in_card(_card(folder), description)}
    values = _values(description)
    for witness, stated in witnesses.items():
        for key, saved in stated.items():
            if values.get(key) != saved:
                now = f"{json.dumps(values[key]):.80}" if key in values else "missing"
                raise misfit(folder, f"{key} is {now} there, and {json.dumps(saved):.80} in {witness}")


def misfit(folder: Path, problem: str) -> UserError:
    return UserError(
        f"{folder / WEIGHTS} doesn't fit the settings in {folder / DESCRIPTION}: {problem}. "
        "Undo the edit, or train a new model."
    )


def _values(description: ModelDescription) -> dict[str, Any]:
    flat = flatten(description.model_dump(mode="json"))
    return {key: value for key, value in flat.items() if not _FREE.fullmatch(key)}


def _digest(description: ModelDescription) -> str:
    return value_digest(description.model_dump(mode="json", exclude={"files"}, exclude_defaults=True))


def _seal(folder: Path) -> Seal | None:
    return read_stored(Seal, folder / SEAL, REMEDY) if (folder / SEAL).exists() else None


def _card(folder: Path) -> str:
    return (folder / CARD).read_text("utf-8", errors="replace") if (folder / CARD).is_file() else ""


def _stated_in_card(card: str, description: ModelDescription) -> dict[str, Any]:
    """The values in those lines of a card that are still in the form that mpsim gave them."""
    card, opening = re.sub(r"\\(.)", r"\1", card), "For two sentences, this model gives"
    stated = _stated_range(card, f"{opening} a score", description)
    if re.search(f"^{opening} (the probability of a yes|a number from 0 to 1 that means yes)", card, re.MULTILINE):
        stated["target.kind"] = "binary"
    for name, checksum in re.findall(r"^\| (\S+) .*\| outside; found by (\S+) +\|$", card, re.MULTILINE):
        stated[f"tables.{name}.checksum"] = checksum
    settings = card.partition("\n## Settings\n")[2].partition("\n#")[0]
    for key, cell in re.findall(r"^\| (\S+) +\|(.*)\|$", settings, re.MULTILINE):
        if key.partition(".")[0] in description.settings:
            with suppress(ValueError):
                stated[f"settings.{key}"] = json.loads(cell)
    return stated


def _stated_range(text: str, opening: str, description: ModelDescription) -> dict[str, Any]:
    if not (found := re.search(rf"^{opening} from {_NUMBER} to {_NUMBER}\.$", text, re.MULTILINE)):
        return {}
    # The text has six digits of each end.
    ends = zip(("low", "high"), found.groups(), (description.target.low, description.target.high), strict=True)
    return {"target.kind": "graded"} | {f"target.{end}": float(told) for end, told, own in ends if told != f"{own:g}"}


def _check_errors(folder: Path, description: ModelDescription) -> None:
    """The learning curve gives away a range that is far too wide, even where no text states the right one."""
    target, worst = description.target, max((point.get("dev_mse", 0) for point in description.history.curve), default=0)
    if worst > 0 and math.sqrt(worst) < _FINEST_ERROR * (target.high - target.low):
        raise misfit(folder, f"target runs from {target.low:g} to {target.high:g}, but the dev mse was {worst:.3g}")
