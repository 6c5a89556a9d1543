"""The learners that `tune` tries, in their order, and the hyperparameters that it searches of each."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.stats.ranking import Candidate, Ranking
from mpsim.pipeline.sweep.space import Point

GLOVE = "glove"
FINE_TUNED = ("cross_encoder", "bi_encoder")


@dataclass(frozen=True, eq=False)
class Learner:
    """A system on one kind of input.

    It starts from its defaults or, if there is no time for those, from fewer epochs with the `lighter` settings.
    Its search ends after `max_points`: more draws of a measure with two settings would only fit the dev pairs.
    """

    name: str
    system: str
    inputs: str | None = None
    lighter: Point = field(default_factory=dict)
    max_points: float = math.inf

    @property
    def defaults(self) -> Point:
        return {"system": self.system} | ({f"{self.system}.inputs": [self.inputs]} if self.inputs else {})

    @property
    def embeddings(self) -> str | None:
        """The pretrained embeddings that it reads, if any."""
        return ENCODER if self.system in FINE_TUNED else self.inputs

    def starts(self, settings: Mapping[str, Any]) -> list[Point]:
        """Its starting points, the slowest first, given its flat default `settings`."""
        epochs = settings.get("train.epochs", 1)
        fewer = sorted({math.ceil(epochs / part) for part in (1.5, 3, 6)} - {epochs}, reverse=True)
        return [self.defaults, *(self.defaults | self.lighter | {"train.epochs": count} for count in fewer)]


# The cheap ones first. Among them are both the default of `mpsim train` and the encoder as it comes.
LEARNERS = (
    Learner("cosine", "cosine", GLOVE, max_points=1),
    Learner("aligner", "aligner", GLOVE, max_points=8),
    Learner("cosine on an encoder", "cosine", ENCODER, max_points=1),
    Learner("mpcnn", "mpcnn", GLOVE),
    Learner("cross_encoder", "cross_encoder", lighter={"cross_encoder.trained_layers": 3}),
    Learner("mpcnn on an encoder", "mpcnn", ENCODER),
    Learner("twin_rnn", "twin_rnn", GLOVE),
    Learner("doc2vec_mlp", "doc2vec_mlp", max_points=1),
    Learner("bi_encoder", "bi_encoder", lighter={"bi_encoder.trained_layers": 3}),
)
# The first trails the aligner, at ten times the cost. The second costs what the cross-encoder does, and is for search.
_ONLY_IF_NAMED = {"doc2vec_mlp", "bi_encoder"}


def choose_learners(systems: Collection[str]) -> list[Learner]:
    """The learners of the named systems or, with none named, all that are worth the time."""
    known = dict.fromkeys(each.system for each in LEARNERS)
    for name in systems:
        if name not in known:
            raise UserError(
                f"--system: `mpsim tune` has no system '{name}'. {suggestion(name, known)} "
                "To tune one of your own, search it in a study."
            )
    return [each for each in LEARNERS if each.system in (systems or known.keys() - _ONLY_IF_NAMED)]


def learner_of(point: Point) -> Learner:
    return next(each for each in LEARNERS if each.defaults.items() <= point.items())


def best_of_each(ranking: Ranking) -> dict[Learner, Candidate]:
    """The best candidate of each learner that has a score, the leader first."""
    best: dict[Learner, Candidate] = {}
    for candidate in ranking.scored:
        best.setdefault(learner_of(candidate.point), candidate)
    return best


def search_space(
    learners: Sequence[Learner], defaults: Mapping[str, Mapping[str, Any]], *, grouped: bool
) -> dict[str, Any]:
    """The `search` of a study. The ranges lie around each system's flat `defaults`. A ranking task is `grouped`."""
    spaces = {each.system: _space(each.system, defaults[each.system], grouped) for each in learners}
    for each in learners:
        if each.inputs:
            spaces[each.system].setdefault(f"{each.system}.inputs", []).append([each.inputs])
    return {"system": spaces}


def _space(system: str, defaults: Mapping[str, Any], grouped: bool) -> dict[str, Any]:
    def around(key: str, factor: float) -> dict[str, Any]:
        low, high = defaults[key] / factor, defaults[key] * factor
        if isinstance(defaults[key], int):
            low, high = math.ceil(low), int(high)
        return {key: {"low": low, "high": high, "log": True}}

    if system == "aligner":
        return {"aligner.floor": {"low": 0.0, "high": 0.6, "step": 0.05}, **around("aligner.common_share", 10)}
    if system not in ("mpcnn", "twin_rnn", *FINE_TUNED):
        return {}
    training = around("train.learning_rate", 3) | around("train.epochs", 2)
    if grouped:
        training["train.ranking_loss"] = ["pointwise", "pairwise"]
    if system == "cross_encoder":
        return training | {"cross_encoder.trained_layers": [2, 4, None], "cross_encoder.attention_across": [0.15, 1.0]}
    if system == "bi_encoder":
        return training | {"bi_encoder.trained_layers": [2, 4, None]}
    training |= around("train.l2", 20) | {"train.keep": ["last", "average"]}
    if system == "twin_rnn":
        return training | {"twin_rnn.hidden_units": [32, 64]}
    return training | {"mpcnn.max_window": [1, 2, 3], "mpcnn.per_dimension_filters": [0, 20]}
