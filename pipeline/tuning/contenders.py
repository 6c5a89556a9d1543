"""The systems that `tune` tries, in their order, and the settings that it searches of each."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.sweep.space import Point

_GLOVE = "glove"
FINE_TUNED = ("cross_encoder", "bi_encoder")


@dataclass(frozen=True, eq=False)
class Contender:
    """A system on one kind of input.

    It starts from its defaults or, if there is no time for those, from fewer epochs with the `lighter` settings.
    A search of it ends after `most_points`: more draws of a measure with two settings would only fit the dev pairs.
    """

    name: str
    system: str
    inputs: str | None = None
    lighter: Point = field(default_factory=dict)
    most_points: float = math.inf

    @property
    def defaults(self) -> Point:
        return {"system": self.system} | ({f"{self.system}.inputs": [self.inputs]} if self.inputs else {})

    def starts(self, settings: Mapping[str, Any]) -> list[Point]:
        """Its starting points, the dearest first, given its flat default `settings`."""
        epochs = settings.get("train.epochs", 1)
        fewer = sorted({math.ceil(epochs / part) for part in (1.5, 3, 6)} - {epochs}, reverse=True)
        return [self.defaults, *(self.defaults | self.lighter | {"train.epochs": count} for count in fewer)]

    @property
    def reads_encoder(self) -> bool:
        return self.inputs == ENCODER or self.system in FINE_TUNED

    @property
    def table(self) -> str | None:
        """The pretrained input that it reads, if any."""
        return ENCODER if self.reads_encoder else self.inputs

    def has(self, point: Point) -> bool:
        return all(point.get(key) == value for key, value in self.defaults.items())


# The cheap ones first. Among them are both the default of `mpsim train` and the encoder as it comes.
_CONTENDERS = (
    Contender("cosine", "cosine", _GLOVE, most_points=1),
    Contender("aligner", "aligner", _GLOVE, most_points=8),
    Contender("cosine on an encoder", "cosine", ENCODER, most_points=1),
    Contender("mpcnn", "mpcnn", _GLOVE),
    Contender("cross_encoder", "cross_encoder", lighter={"cross_encoder.trained_layers": 3}),
    Contender("mpcnn on an encoder", "mpcnn", ENCODER),
    Contender("twin_rnn", "twin_rnn", _GLOVE),
    Contender("doc2vec_mlp", "doc2vec_mlp", most_points=1),
    Contender("bi_encoder", "bi_encoder", lighter={"bi_encoder.trained_layers": 3}),
)
# The first trails the aligner, at ten times the cost. The second costs what the cross-encoder does, and is for search.
_ONLY_IF_NAMED = {"doc2vec_mlp", "bi_encoder"}


def choose_contenders(systems: Sequence[str]) -> list[Contender]:
    """Those of the named systems or, with none named, of all that are worth the time."""
    known = dict.fromkeys(each.system for each in _CONTENDERS)
    for name in systems:
        if name not in known:
            raise UserError(
                f"--system: `mpsim tune` has no system '{name}'. {suggestion(name, known)} "
                "To tune one of your own, search it in a study."
            )
    return [each for each in _CONTENDERS if each.system in (systems or known.keys() - _ONLY_IF_NAMED)]


def contenders_named(names: Collection[str]) -> list[Contender]:
    return [each for each in _CONTENDERS if each.name in names]


def contender_of(point: Point) -> Contender:
    return next(each for each in _CONTENDERS if each.has(point))


def search_space(
    contenders: Sequence[Contender], defaults: Mapping[str, Mapping[str, Any]], *, ranking: bool
) -> dict[str, Any]:
    """The `search` of a study. `defaults` are each system's flat settings, which the ranges lie around."""
    spaces = {system: _space(system, settings, ranking) for system, settings in defaults.items()}
    for each in contenders:
        if each.inputs:
            spaces[each.system].setdefault(f"{each.system}.inputs", []).append([each.inputs])
    return {"system": spaces}


def _space(system: str, defaults: Mapping[str, Any], ranking: bool) -> dict[str, Any]:
    def around(key: str, factor: float) -> dict[str, Any]:
        low, high = defaults[key] / factor, defaults[key] * factor
        ends = (math.ceil(low), int(high)) if isinstance(defaults[key], int) else (low, high)
        return {key: {"low": ends[0], "high": ends[1], "log": True}}

    if system == "aligner":
        return {"aligner.floor": {"low": 0.0, "high": 0.6, "step": 0.05}, **around("aligner.common_share", 10)}
    if system not in ("mpcnn", "twin_rnn", *FINE_TUNED):
        return {}
    training = around("train.learning_rate", 3) | around("train.epochs", 2)
    if ranking:
        training["train.ranking_loss"] = ["pointwise", "pairwise"]
    if system == "cross_encoder":
        return training | {"cross_encoder.trained_layers": [2, 4, None], "cross_encoder.attention_across": [0.15, 1.0]}
    if system == "bi_encoder":
        return training | {"bi_encoder.trained_layers": [2, 4, None]}
    training |= around("train.l2", 20) | {"train.keep": ["last", "average"]}
    if system == "twin_rnn":
        return training | {"twin_rnn.hidden_units": [32, 64]}
    return training | {"mpcnn.max_window": [1, 2, 3], "mpcnn.per_dimension_filters": [0, 20]}
