"""The learners that `tune` tries, in their order, and the hyperparameters that it searches of each."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.stats.ranking import Candidate, Ranking
from mpsim.pipeline.sweep.space import Point
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.share import SHARE

GLOVE = "glove"
_FEWEST_IN_A_SHARE = 500  # pairs


@dataclass(frozen=True, eq=False)
class Learner:
    """A system on one kind of input.

    Its search ends after `max_points`: more draws of a measure with two settings would only fit the dev pairs.
    """

    name: str
    system: str
    inputs: str | None = None
    max_points: float = math.inf

    @property
    def defaults(self) -> Point:
        return {"system": self.system} | ({f"{self.system}.inputs": [self.inputs]} if self.inputs else {})

    @property
    def embeddings(self) -> str | None:
        """The pretrained embeddings that it reads, if any."""
        return ENCODER if self.system in FINE_TUNED else self.inputs

    def starts(self, recipe: Point, settings: Mapping[str, Any], pairs: int) -> list[Point]:
        """Its starting points, the slowest first: a `recipe`, with fewer epochs, and then on a part of the `pairs`.

        `settings` are all that the recipe resolves to, by dotted key.
        """
        epochs = settings.get("train.epochs", 1)
        fewer = sorted({math.ceil(epochs / part) for part in (1.5, 3, 6)} - {epochs}, reverse=True)
        starts = [self.defaults | recipe, *(self.defaults | recipe | {"train.epochs": count} for count in fewer)]
        shares = (0.3, 0.1, 0.03, 0.01) if self.system in FINE_TUNED else ()
        return starts + [starts[-1] | {SHARE: share} for share in shares if share * pairs >= _FEWEST_IN_A_SHARE]


# Those that take seconds come first, and then those that are likeliest to win.
LEARNERS = (
    Learner("cosine", "cosine", GLOVE, max_points=1),
    Learner("aligner", "aligner", GLOVE, max_points=8),
    Learner("cosine on an encoder", "cosine", ENCODER, max_points=1),
    Learner("cross_encoder", "cross_encoder"),
    Learner("bi_encoder", "bi_encoder"),
    Learner("mpcnn", "mpcnn", GLOVE),
    Learner("mpcnn on an encoder", "mpcnn", ENCODER),
    Learner("twin_rnn", "twin_rnn", GLOVE),
    Learner("doc2vec_mlp", "doc2vec_mlp", max_points=1),
)


def choose_learners(systems: Collection[str], *, on_words: bool) -> list[Learner]:
    """The learners of the named systems or, with none named, those on an encoder and perhaps those `on_words` too."""
    known = dict.fromkeys(each.system for each in LEARNERS)
    for name in systems:
        if name not in known:
            raise UserError(
                f"--system: `mpsim tune` has no system '{name}'. {suggestion(name, known)} "
                "To tune one of your own, search it in a study."
            )
    if systems:
        return [each for each in LEARNERS if each.system in systems]
    return [each for each in LEARNERS if each.embeddings == ENCODER or (on_words and each.embeddings == GLOVE)]


def learner_of(point: Point) -> Learner:
    return next(each for each in LEARNERS if each.defaults.items() <= point.items())


def best_of_each(ranking: Ranking) -> dict[Learner, Candidate]:
    """The best candidate of each learner that has a score, the leader first."""
    best: dict[Learner, Candidate] = {}
    for candidate in ranking.scored:
        best.setdefault(learner_of(candidate.point), candidate)
    return best


def search_space(
    learners: Sequence[Learner], recipes: Mapping[str, Point], defaults: Mapping[str, Mapping[str, Any]], *, ranks: bool
) -> dict[str, Any]:
    """The `search` of a study: ranges around each system's flat `defaults`, and the rest of its recipe as it is."""
    fixed = {system: {key: [value] for key, value in recipe.items()} for system, recipe in recipes.items()}
    spaces = {each.system: fixed[each.system] | _space(each.system, defaults[each.system], ranks) for each in learners}
    for each in learners:
        if each.inputs:
            spaces[each.system].setdefault(f"{each.system}.inputs", []).append([each.inputs])
    return {"system": spaces}


def _space(system: str, defaults: Mapping[str, Any], ranks: bool) -> dict[str, Any]:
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
    if ranks:
        training["train.ranking_loss"] = ["pointwise", "pairwise"]
    if system in FINE_TUNED:  # whose recipe is as short as it can be
        training["train.epochs"] = {
            "low": defaults["train.epochs"],
            "high": 2 * defaults["train.epochs"] + 1,
            "log": True,
        }
        return training | ({"cross_encoder.attention_across": [0.15, 1.0]} if system == "cross_encoder" else {})
    training |= around("train.l2", 20) | {"train.keep": ["last", "average"]}
    if system == "twin_rnn":
        return training | {"twin_rnn.hidden_units": [32, 64]}
    return training | {"mpcnn.max_window": [1, 2, 3], "mpcnn.per_dimension_filters": [0, 20]}
