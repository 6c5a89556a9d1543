"""The word-overlap baseline, which any model worth keeping beats, and the check for labels that are reversed."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import Floats, kind_of
from mpsim.model.tasks.metrics import Agreement
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.split import hold_out
from mpsim.pipeline.data.task import Tables, Task
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.measure import MeasureModel
from mpsim.pipeline.trial.calibrated import CalibratedModel

NAME = "word overlap"
_SAMPLE = 2000  # training pairs
_BUCKETS = 2048
_STRONG_EFFECT = 0.5  # an agreement, such as a ROC-AUC of 0.75, that passes even on too few pairs to be clear

Scorer = Callable[[Pairs[Sentence]], Floats]


class _WordOverlap(MeasureModel):
    """The baseline, with the vectors by which it retrieves: each sentence's set of words, hashed."""

    def sentence_vectors(self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool) -> NDArray[np.float32]:
        vectors = np.zeros((len(sentences), _BUCKETS), np.float32)
        for vector, sentence in zip(vectors, sentences, strict=True):
            vector[[zlib.crc32(word.encode()) % _BUCKETS for word in _words(sentence)]] = 1
        return vectors


def fit_baseline(target: Target, train: Pairs[Sentence]) -> CalibratedModel:
    """The model that scores the share of words that two sentences have in common, on the labels' scale."""
    model = _WordOverlap.fit(_overlaps, Training(target, train, None, {}, seed=0), Runtime())
    return CalibratedModel(model, target, kind_of(target).default_calibration)


def measure_baseline(baseline: CalibratedModel, pairs: Pairs[Sentence]) -> dict[str, float]:
    return baseline.evaluate(baseline.judged(pairs, {}), pairs)


def _overlaps(pairs: Pairs[Sentence], tables: Tables) -> list[float]:
    """Dice's coefficient of each pair's two sets of words."""
    sides = (map(_words, pairs.a), map(_words, pairs.b))
    return [2 * len(a & b) / max(len(a) + len(b), 1) for a, b in zip(*sides, strict=True)]


def _words(sentence: Sentence) -> set[str]:
    return {word.casefold() for word in sentence.words if any(map(str.isalnum, word))}


def reversal_problem(task: Task, held_out: Agreement | None, score: Scorer | None, positive: str | None) -> str | None:
    """The message that refuses a model which is worse than chance, as when its labels are reversed; or else None.

    `held_out` is its agreement with held-out labels, and `score` scores training pairs, if the model is at hand.
    `positive` is the label that the user named as a yes.
    """
    if (held_out and held_out.beats_chance) or task.target.kind == "retrieval":  # matches have no direction
        return None
    on_training = _on_training(task, score) if score else None
    judged = held_out or on_training
    assert judged is not None
    overlap, remedy = overlap_agreement(task), polarity_remedy(task, positive)
    remedy += " If the labels are right, this system can't tell such pairs apart: try another with --system."
    if on_training and not on_training.beats_chance:
        # With sound labels, this is an untrained network or a measure of the user's, whose figures were asked for.
        # Classes have no direction, so their training labels can't be the wrong way round.
        if overlap.beats_chance or task.target.classes:
            return None
        if on_training.is_reversed:
            return f"The model is worse than chance on its own training pairs, so it is not saved. {remedy}"
    if overlap.is_reversed and not judged.beats_chance and judged.effect < _STRONG_EFFECT:
        return f"The labels fall as sentences get more alike, and the model has not learnt that. {remedy}"
    if judged.is_reversed:
        remedy = "Check that their labels run the same way as those of the training pairs. " + remedy
        return f"The model is worse than chance on the dev pairs, so it is not saved. {remedy}"
    return None


def overlap_agreement(task: Task) -> Agreement:
    """How far the training labels rise with the words that two sentences share."""
    baseline = fit_baseline(task.target, task.train)
    return _on_training(task, lambda pairs: baseline.score(pairs, {}))


def polarity_remedy(task: Task, positive: str | None) -> str:
    kind = kind_of(task.target)
    if task.target.classes:
        return "If numbers stand for the classes, check their order in --class-names."
    if not kind.label_names:
        return f"If the labels are distances, turn them round: replace each by {kind.low + kind.high:g} minus itself."
    if positive is not None:
        return f"--positive names '{positive}'. Name the label of the pairs that match, or leave it out."
    return "If 0 marks the pairs that match, pass --positive 0 (or -1, no or false, as the file has it)."


def _on_training(task: Task, score: Scorer) -> Agreement:
    pairs = task.train
    if len(pairs) > 2 * _SAMPLE:
        pairs = pairs.take(range(_SAMPLE)) if pairs.groups else hold_out(pairs, _SAMPLE / len(pairs))[1]
    return kind_of(task.target).agreement(score(pairs), pairs.gold, pairs.groups)
