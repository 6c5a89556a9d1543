"""The learners that `tune` tries, in their order, and the hyperparameters that it searches of each."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.stats.ranking import Candidate, Ranking
from mpsim.pipeline.sweep.space import Point
from mpsim.pipeline.systems import BUILT_IN, FINE_TUNED
from mpsim.pipeline.systems.registry import SystemSpec, find_system
from mpsim.pipeline.trained.auto import AUTO

GLOVE = "glove"
_TRAINING = ("train.learning_rate", "train.epochs")  # what is searched of any network


@dataclass(frozen=True)
class Learner:
    """A system on one kind of input.

    Its search ends after `max_points`: more draws of a measure with two settings would only fit the dev pairs.
    """

    name: str
    system: str
    inputs: str | None = field(default=None, compare=False)
    max_points: float = field(default=math.inf, compare=False)

    @property
    def defaults(self) -> Point:
        names_inputs = self.inputs and self.system in BUILT_IN
        return {"system": self.system} | ({f"{self.system}.inputs": [self.inputs]} if names_inputs else {})

    @property
    def embeddings(self) -> str | None:
        """The pretrained embeddings that it reads, if any."""
        return self.inputs or (ENCODER if self.system in FINE_TUNED else None)


# Those that take seconds come first.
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
_RERANKER = Learner("cross_encoder on reranker", "cross_encoder", "reranker")
_LARGER = (  # the largest of each system first
    Learner("bi_encoder on mpnet", "bi_encoder", "mpnet"),
    Learner("bi_encoder on minilm_l12", "bi_encoder", "minilm_l12"),
    Learner("cross_encoder on nli", "cross_encoder", "nli"),
    Learner("cross_encoder on minilm_l12", "cross_encoder", "minilm_l12"),
)
ON_OTHER_ENCODERS = (_RERANKER, *_LARGER)


def other_encoders(systems: Sequence[str], kind: str) -> list[Learner]:
    """The learners that may beat the usual encoder in these fine-tuned systems, of which the first suits best."""
    reranks = kind == "ranking" and _RERANKER.system in systems
    return [_RERANKER] * reranks + [each for each in _LARGER if each.system == systems[0]]


def choose_learners(systems: Collection[str], *, on_words: bool) -> list[Learner]:
    """The learners of the named systems. `auto`, or no name, stands for those on an encoder and perhaps `on_words`."""
    is_auto, usual = AUTO in systems or not systems, (ENCODER, GLOVE) if on_words else (ENCODER,)
    built_in = [each for each in LEARNERS if each.system in systems or (is_auto and each.embeddings in usual)]
    return [*built_in, *map(_own_learner, own_systems(systems))]


def own_systems(names: Collection[str]) -> list[SystemSpec]:
    """Those of the named systems that are the user's."""
    systems = [find_system(name, Path()) for name in dict.fromkeys(names) if name not in (AUTO, *BUILT_IN)]
    if len({each.name for each in systems}) < len(systems):
        raise UserError("--system: two of these files have one name. Rename one.")
    return systems


def _own_learner(system: SystemSpec) -> Learner:
    needs = system.build({}).needs()
    if needs.parse or needs.tables not in [(), (GLOVE,), (ENCODER,)]:
        raise UserError(
            f"--system: `mpsim tune` prepares either {GLOVE} or {ENCODER}, and {system.name} needs more than that. "
            "Search it in a study."
        )
    is_network = set(_TRAINING) <= flatten(system.resolve({})).keys()
    return Learner(system.name, system.name, next(iter(needs.tables), None), math.inf if is_network else 1)


def learner_of(point: Point) -> Learner:
    """For a user's system it has only the name, by which learners compare."""
    matching = (each for each in (*ON_OTHER_ENCODERS, *LEARNERS) if each.defaults.items() <= point.items())
    return next(matching, Learner(point["system"], point["system"]))


def best_of_each(ranking: Ranking) -> dict[Learner, Candidate]:
    """The best candidate of each learner that has a score, the leader first."""
    best: dict[Learner, Candidate] = {}
    for candidate in ranking.scored:
        best.setdefault(learner_of(candidate.point), candidate)
    return best


def search_space(
    learners: Sequence[Learner],
    recipe: Callable[[Learner], Point],
    settings: Callable[[Learner], Point],
    *,
    ranks: bool,
) -> dict[str, Any]:
    """The `search` of a study: ranges around each learner's flat `settings`, and the rest of its `recipe` as it is."""
    spaces = {each.system: only(recipe(each)) | _space(each.system, settings(each), ranks) for each in learners}
    for each in learners:
        if each.inputs and each.system in BUILT_IN:
            spaces[each.system].setdefault(f"{each.system}.inputs", []).append([each.inputs])
    return {"system": spaces}


def only(settings: Point) -> dict[str, Any]:
    """The space that has just these settings."""
    return {key: [value] for key, value in settings.items()}


def _space(system: str, defaults: Mapping[str, Any], ranks: bool) -> dict[str, Any]:
    def around(key: str, factor: float) -> dict[str, Any]:
        low, high = defaults[key] / factor, defaults[key] * factor
        if isinstance(defaults[key], int):
            low, high = math.ceil(low), int(high)
        return {key: {"low": low, "high": high, "log": True}}

    if system == "aligner":
        return {"aligner.floor": {"low": 0.0, "high": 0.6, "step": 0.05}, **around("aligner.common_share", 10)}
    if system == "doc2vec_mlp" or not set(_TRAINING) <= defaults.keys():
        return {}
    training = around("train.learning_rate", 3) | around("train.epochs", 2)
    if system not in BUILT_IN:
        return training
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
