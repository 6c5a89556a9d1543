"""The setting `train.share`: how much of a task's training pairs a trial learns from.

Every system takes it, and none sees it, since mpsim draws the pairs. Resolved settings hold it only when it is below 1,
so that trials on all the pairs are what they were before the setting existed.
"""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten, with_changes

from .interface import System

SHARE = "train.share"

# The words from which users make other names for it, such as data.fraction or train_size.
_PLACES = {"train", "training", "data", "dataset", "max", "n", "num"}
_AMOUNTS = {
    *("share", "fraction", "frac", "percent", "percentage", "portion", "proportion", "ratio"),
    *("size", "subset", "subsample", "sample", "samples", "pairs", "examples", "limit"),
}


def split_share(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Nested settings in two parts: all but the share, and the share alone. The second is empty if they have none."""
    train = settings.get("train")
    if not (isinstance(train, Mapping) and "share" in train):
        return dict(settings), {}
    rest = {**settings, "train": {key: value for key, value in train.items() if key != "share"}}
    if not rest["train"]:
        del rest["train"]
    return rest, {"train": {"share": train["share"]}}


def system_settings(system: type[System], settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """The settings that the system itself gets."""
    return settings if _has_own_share(system) else split_share(settings)[0]


def share_of(system: type[System], settings: Mapping[str, Any], where: str = "the settings") -> float:
    """The share that these settings ask for, once it is checked."""
    share = None if _has_own_share(system) else split_share(settings)[1].get("train", {}).get("share")
    if share is None:
        return 1.0
    if isinstance(share, bool) or not (isinstance(share, int | float) and 0 < share <= 1):
        raise UserError(
            f"{where}: {SHARE}: expected a number above 0 and at most 1, not {share!r:.80}. "
            "A quarter of the training pairs is 0.25."
        )
    return float(share)


def with_share(resolved: Mapping[str, Any], share: float) -> dict[str, Any]:
    """A system's resolved settings as a trial holds them."""
    return dict(resolved) if share == 1 else with_changes({"train": {}, **resolved}, {SHARE: share})


def flat_settings(resolved: Mapping[str, Any]) -> dict[str, Any]:
    """A trial's settings by dotted key, with the share even if it is 1."""
    flat = flatten(resolved)
    flat.setdefault(SHARE, 1.0)
    return flat


def refuse_misnamed_share(unknown: Iterable[str], where: str) -> None:
    """Raise UserError if one of these dotted keys, which name no setting, was probably meant to be the share."""
    for key in sorted(set(unknown) - {SHARE}):
        words = set(re.split(r"[._-]", key))
        if (words & _AMOUNTS and words <= _AMOUNTS | _PLACES) or get_close_matches(key, [SHARE], cutoff=0.9):
            raise UserError(
                f"{where}: unknown key '{key}'. Did you mean '{SHARE}'? It is the share of the training pairs to "
                "learn from, such as 0.25."
            ) from None


def _has_own_share(system: type[System]) -> bool:
    """Whether a user's system has a setting of that name, which then keeps its meaning."""
    train = system.Settings.model_fields.get("train")
    return train is not None and hasattr(train.get_default(call_default_factory=True), "share")
