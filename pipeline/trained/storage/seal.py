"""Notice edits to a saved model's model.json and card. The weights' shapes alone say nothing of most values."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned, flatten

from .card import model_card
from .description import CARD, DESCRIPTION, REMEDY, SEAL, WEIGHTS, ModelDescription

# These keys of model.json have no bearing on the weights, or are checked against the files.
_FREE = re.compile(
    r"format|bundled|(history|files)\..*|calibration\.threshold|tables\..*\.(path|urls|encoder|description)"
)
_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
_FINEST_ERROR = 1e-6  # of the score range: no network comes this close in every epoch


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
