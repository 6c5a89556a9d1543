"""Saved models of earlier releases. Those of the first, fa6b8db, have no seal.json, so one is inferred for them."""

import json
import re
from contextlib import suppress

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.data.normalisation import plain_text
from mpsim.pipeline.data.pairs import Pairs

from . import Json

_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
_RANGE = re.compile(
    rf"^(?:The labels are scores|For two sentences, this model gives a score) from {_NUMBER} to {_NUMBER}\.$",
    re.MULTILINE,
)
_BINARY = re.compile(
    r"^For two sentences, this model gives (the probability of a yes|a number from 0 to 1)", re.MULTILINE
)
_TABLE_ROW = re.compile(r"^\| (\S+) .*\| outside; found by (\S+) +\|$", re.MULTILINE)
_SETTING_ROW = re.compile(r"^\| (\S+) +\|(.*)\|$", re.MULTILINE)


def inferred_seal(description: Json, card: str, todays_card: str) -> Json:
    """What can be told of a missing seal: the values that the model's card and notes state, and the card's digest.

    The first release wrote `todays_card` but for two lines. If cards are reworded, its cards count as edited.
    """
    text = "\n".join([*description["history"]["notes"], re.sub(r"\\(.)", r"\1", card)])  # without Markdown's escapes
    values = _stated_target(text, description["target"]) | _stated_settings(text, description["settings"])
    values |= {f"tables.{name}.checksum": checksum for name, checksum in _TABLE_ROW.findall(text)}
    first_card = todays_card.replace("from mpsim import load", "from mpsim.pipeline import load")
    first_card = first_card.replace(
        "Its pretrained", r"The model needs the extra mpsim\[transformers\]. Its pretrained"
    )
    return {"values": values, "card": value_digest(first_card)}


def _stated_target(text: str, target: Json) -> Json:
    if _BINARY.search(text):
        return {"target.kind": "binary", "target.low": 0, "target.high": 1}
    stated: Json = {}
    for low, high in _RANGE.findall(text):
        stated["target.kind"] = "graded"
        for end, number in {"low": low, "high": high}.items():
            if number != f"{target[end]:g}":  # the text has only six digits
                stated[f"target.{end}"] = float(number)
    return stated


def _stated_settings(text: str, settings: Json) -> Json:
    """Those of the card's table that are still in the form that mpsim gave them."""
    stated = {}
    table = text.partition("\n## Settings\n")[2].partition("\n#")[0]
    for key, cell in _SETTING_ROW.findall(table):
        if key.partition(".")[0] in settings:
            with suppress(ValueError):
                stated[f"settings.{key}"] = json.loads(cell)
    return stated


def remembered_forms(pairs: Pairs[str]) -> list[Pairs[str]]:
    """The forms in which a model may remember these pairs: as plain text or, from the first release, as they came."""
    return [Pairs(list(map(plain_text, pairs.a)), list(map(plain_text, pairs.b))), pairs]
