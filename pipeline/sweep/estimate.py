"""Roughly how long trials take, by a model of their cost that records correct, and which fit before a deadline."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple, Self

from mpsim.pipeline.core.validation import flatten, with_changes
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.settings import ENCODER, ENCODERS
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.share import SHARE
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.trial import Trial

# Seconds on one core, from the trials in reports/.
_PER_TRIAL, _PER_WORD = 1.0, 5e-5
_ENCODING, _BACK_THROUGH_A_LAYER = 3e-4, 1.7e-4  # for a word, with the first of the encoders
_MPCNN_STEP, _MPCNN_PAIR, _MPCNN_WORD = 0.022, 9e-4, 6e-5
# Each encoder's default model: its layers, and what one of them costs in layers of the first.
_SHAPES = {
    ENCODER: (6, 1),
    "multilingual": (12, 1),
    "base_encoder": (12, 4),
    "minilm_l12": (12, 1),
    "mpnet": (12, 4),
    "nli": (6, 4),
    "reranker": (6, 1),
}
_BFLOAT16 = 0.6  # a factor on the time, where the hardware has it
_MEASURED_PAIRS = 2500  # a measure fits its scale on a sample, and scores the dev pairs
_TELLING_SECONDS = 5.0  # a shorter trial says little of the machine's speed

_SAFETY = 1.25  # a factor on a trial's expected time, since one that misses the deadline is lost whole

_Group = tuple[object, ...]


class Size(NamedTuple):
    """How much text there is: the number of pairs, of the words in both their sentences, and of dev pairs' words."""

    pairs: float
    words: float
    dev_words: float = 0

    @classmethod
    def of(cls, pairs: Pairs[Sentence], dev: Pairs[Sentence] | None = None) -> Self:
        words = sum(len(sentence.words) for sentence in pairs.sentences)
        return cls(len(pairs), words, cls.of(dev).words if dev else 0)

    @classmethod
    def guessed(cls, pairs: int) -> Self:
        return cls(pairs, 25 * pairs)


class CostModel:
    """The seconds that trials take, given the size of each task's training pairs and some trials that were timed."""

    def __init__(self, sizes: Mapping[str, Size], records: Iterable[Record]) -> None:
        self._sizes = sizes
        self._models: dict[str, tuple[float, list[_Group]]] = {}  # by trial id
        self._ratios: dict[_Group, dict[str, float]] = defaultdict(dict)  # of each trial's time to its modelled time
        for record in records:
            self.add_record(record)

    def add_record(self, record: Record) -> None:
        if record.trial.task in self._sizes and record.result.outcome == "finished" and record.result.seconds:
            self.add(record.trial, record.result.seconds)

    def add(self, trial: Trial, seconds: float) -> None:
        """Note how long a trial took or, while it runs, how long its pace says that it will take."""
        modelled, groups = self._model(trial)
        for group in groups:
            if trial.system in group or modelled > _TELLING_SECONDS:
                self._ratios[group][trial.id] = seconds / modelled

    def has_timed(self, trial: Trial) -> bool:
        """Whether a trial of the same system has been timed."""
        return (trial.system, reads_encoder(trial.system, trial.settings)) in self._ratios

    def seconds(self, trial: Trial) -> float:
        modelled, groups = self._model(trial)
        ratios = next((self._ratios[group] for group in groups if group in self._ratios), {trial.id: 1.0})
        return modelled * (ratios.get(trial.id) or median(ratios.values()))

    def scoring_seconds(self, size: Size, inputs: str | None) -> float:
        """How long a model that reads these embeddings takes to score some pairs."""
        pace = median(self._ratios.get((inputs in ENCODERS,), {"": 1.0}).values())
        return pace * size.words * (_encoding(*_shape([inputs])) or _PER_WORD)

    def _model(self, trial: Trial) -> tuple[float, list[_Group]]:
        """A trial's modelled seconds, and the groups of trials whose times correct those, the most alike first."""
        if trial.id not in self._models:
            system, encoded = trial.system, reads_encoder(trial.system, trial.settings)
            settings = flatten(trial.settings)
            share = _share(settings.get(SHARE)) * _outside_its_fold(trial)
            size = self._sizes[trial.task]
            held_out = size.words / trial.fold.count if trial.fold else size.dev_words
            seconds = _modelled(system, settings, size, share)
            seconds += held_out * _encoding(*_shape(_inputs(system, settings)))
            self._models[trial.id] = seconds, [(system, encoded, trial.task), (system, encoded), (encoded,), ()]
        return self._models[trial.id]


@dataclass(frozen=True)
class Deadline:
    """A search starts only what is expected to end by `end`, a time of `time.time`, and drops what runs past it.

    `slots` is the number of trials that run at a time. The search ends early enough for its winner to be trained
    `reserve` more times on the whole training set.
    """

    end: float
    slots: int
    reserve: float = 0.0

    def seconds_left(self, costs: CostModel, best: Trial | None) -> float:
        """The time that is left for the search, if the trial `best` turns out to be the winner's."""
        reserved = self.reserve * costs.seconds(best) / _outside_its_fold(best) if best else 0.0
        return self.end - time.time() - reserved

    def allows(self, costs: CostModel, trials: Sequence[Trial], best: Trial | None, wait: float = 0.0) -> bool:
        """Whether the trials of one point fit in after `wait` seconds, whether it or the `best` so far then wins."""
        needed = _SAFETY * math.ceil(len(trials) / self.slots) * costs.seconds(trials[0])
        return wait + needed <= min(self.seconds_left(costs, trials[0]), self.seconds_left(costs, best))


def _outside_its_fold(trial: Trial) -> float:
    return 1 - 1 / trial.fold.count if trial.fold else 1


def on_encoder(trial: Trial, name: str) -> Trial:
    """A stand-in, to be timed before any download, for a fine-tuning of the same share of another encoder's layers."""
    trained = trial.settings[trial.system]["trained_layers"]
    layers = trained and trained * _SHAPES[name][0] // _SHAPES[ENCODER][0]
    changes = {f"{trial.system}.inputs": [name], f"{trial.system}.trained_layers": layers}
    return trial.model_copy(update={"settings": with_changes(trial.settings, changes)})


def reads_encoder(system: str, settings: Mapping[str, Any]) -> bool:
    return any(name in ENCODERS for name in _inputs(system, flatten(settings)))


def _modelled(system: str, settings: Mapping[str, Any], size: Size, share: float) -> float:
    pairs, words, inputs = share * size.pairs, share * size.words, _inputs(system, settings)
    epochs, batch = (_count(settings.get(f"train.{key}"), 1) for key in ("epochs", "batch_size"))
    if system == "mpcnn":
        # An encoder gives each token a vector of its own, so no word is projected once for all its uses.
        width = 2.5 if reads_encoder(system, settings) else 1 + 0.4 * (len(inputs) - 1)
        epoch = width * (pairs * (_MPCNN_STEP / batch + _MPCNN_PAIR) + words * _MPCNN_WORD)
    elif system in FINE_TUNED:
        return _PER_TRIAL + words * _fine_tuning_a_word(system, settings, epochs)
    elif system in ("cosine", "aligner"):
        words, epoch = words * min(1, _MEASURED_PAIRS / pairs), 0
    else:
        epoch = words * _PER_WORD
    return _PER_TRIAL + epochs * epoch + words * _encoding(*_shape(inputs))


def _shape(inputs: list[Any]) -> tuple[int, int]:
    return next((shape for name, shape in _SHAPES.items() if name in inputs), (0, 0))


def _encoding(layers: int, layer_cost: int) -> float:
    return _ENCODING * layers * layer_cost / _SHAPES[ENCODER][0]


def _fine_tuning_a_word(system: str, settings: Mapping[str, Any], epochs: int) -> float:
    layers, layer_cost = _shape(_inputs(system, settings))
    trained = _count(settings[f"{system}.trained_layers"], layers)
    backward = layers if settings.get(f"{system}.update_embeddings") else trained
    epoch = _encoding(backward, layer_cost) + _BACK_THROUGH_A_LAYER * layer_cost * backward
    seconds = _encoding(max(layers - backward, 0), layer_cost) + epochs * epoch  # frozen layers read a text once
    return seconds * (_BFLOAT16 if settings.get(f"{system}.precision") == "bfloat16" else 1)


def _inputs(system: str, settings: Mapping[str, Any]) -> list[Any]:
    given = settings.get(f"{system}.inputs")
    return list(given) if isinstance(given, list | tuple) else []


def _share(setting: object) -> float:
    return setting if isinstance(setting, float) and 0 < setting < 1 else 1


def _count(setting: object, otherwise: int) -> int:
    """A user's system may have no such setting, or mean something else by it."""
    return setting if isinstance(setting, int) and setting > 0 else otherwise
