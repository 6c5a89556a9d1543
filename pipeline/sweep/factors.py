"""A study's factors, and the variants that are their combinations."""

from collections.abc import Mapping
from typing import Any

from mpsim.pipeline.core.validation import Strict, flatten, merge
from mpsim.pipeline.stats.factorial import MOST_FACTORS, default_size, design
from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE, PLUS, combination_name


class Factor(Strict):
    """A change of settings, which half of a study's combinations apply."""

    set: dict[str, Any]


def check_factors(factors: dict[str, Factor]) -> dict[str, Factor]:
    """Refuse factors that can't be combined, or told apart by their names."""
    if len(factors) > MOST_FACTORS:
        raise ValueError(f"{len(factors):,} are listed, over the limit of {MOST_FACTORS}. Join some, or list fewer")
    setters: dict[str, str] = {}
    for name, factor in factors.items():
        if name in ("", DEFAULT_BASELINE) or {PLUS, ":"} & set(name):
            raise ValueError(
                f"'{name}' can't name a factor: '{DEFAULT_BASELINE}' applies none, 'a{PLUS}b' applies two, "
                "and 'a:b' is their interaction. Rename it"
            )
        keys = flatten(merge(factor.set))
        if not keys:
            raise ValueError(f"'{name}' sets nothing. Give it settings under 'set'")
        for key in keys:
            if setters.setdefault(key, name) != name:
                raise ValueError(
                    f"'{setters[key]}' and '{name}' both set {key}, so they can't be applied together. "
                    "Keep one of them, or compare them as 'variants'"
                )
    return factors


def combinations_of(factors: Mapping[str, Factor], size: int | None) -> dict[str, dict[str, Any]]:
    """The settings of each combination to run, by its name. `size` is their number, if the study gives it."""
    sizes = [2**power for power in range(len(factors).bit_length(), len(factors) + 1)]
    if size is not None and size not in sizes:
        raise ValueError(
            f"combinations: a balanced design of these factors can't have {size:,}. "
            f"Use one of {', '.join(map(str, sizes))}"
        )
    runs = design(list(factors), size or default_size(len(factors)))
    return {combination_name(run): merge(*(factors[name].set for name in run)) for run in runs}
