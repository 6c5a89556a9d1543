"""The prompts that an encoder was trained with, where sentence-transformers would not find them in its files."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from ..settings import Prompts
from .hub import PROMPTS

# Only their model cards tell of the prefixes. E5's models for instructions need one that describes the task.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)")
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}
_OTHER_NAMES_OF_DOCUMENT = ("passage", "corpus")


def choose_prompts(given: Prompts, name: str, files: Mapping[str, bytes]) -> Prompts:
    """The prompts that override those in the `files` of the model `name`: the `given` ones, or else its makers'."""
    own = {key: text for key, text in _mapping(files, PROMPTS, "prompts").items() if text}
    implied = {}
    if _is_e5(name, files):
        implied = {role: own.get(role, text) for role, text in _E5_PROMPTS.items()}
    # The library's own empty `document` prompt hides these.
    others = [own[key] for key in _OTHER_NAMES_OF_DOCUMENT if key in own]
    if others and "document" not in own:
        implied["document"] = others[0]
    return Prompts(**implied | given.model_dump(exclude_none=True))


def _is_e5(name: str, files: Mapping[str, bytes]) -> bool:
    """By the name of the model or its folder, or of the model that its config says it was made from."""
    names = (name, str(_mapping(files, "config.json").get("_name_or_path")))
    # A folder in Hugging Face's cache is models--OWNER--MODEL/snapshots/COMMIT.
    folders = (re.sub(r"(/snapshots/\w+)?/*$", "", each).rpartition("/")[2] for each in names)
    return any(_E5_NAME.search(each.lower()) for each in folders)


def _mapping(files: Mapping[str, bytes], name: str, key: str | None = None) -> dict[str, str]:
    """A JSON file's object, or the one under its `key`. Damage is left for the model's loading to explain."""
    with suppress(KeyError, TypeError, ValueError):
        content = json.loads(files[name])
        return dict(content[key] if key else content)
    return {}
