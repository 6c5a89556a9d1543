"""The trivial baseline, which any model worth keeping beats: the share of words that two sentences have in common."""

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.systems.common.measure import MeasureModel
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.trial.calibrated import CalibratedModel

NAME = "word overlap"


def fit_baseline(target: Target, train: Pairs[Sentence]) -> CalibratedModel:
    """The training pairs only put the overlap on the labels' scale. The model reads no tables."""
    model = MeasureModel.fit(_overlaps, Training(target, train, None, {}, seed=0), Runtime())
    return CalibratedModel(model, target, kind_of(target).default_calibration)


def measure_baseline(baseline: CalibratedModel, pairs: Pairs[Sentence]) -> dict[str, float]:
    return baseline.evaluate(baseline.score(pairs, {}), pairs)


def _overlaps(pairs: Pairs[Sentence], tables: Tables) -> list[float]:
    """Dice's coefficient of each pair's two sets of words."""
    sides = (map(_words, pairs.a), map(_words, pairs.b))
    return [2 * len(a & b) / max(len(a) + len(b), 1) for a, b in zip(*sides, strict=True)]


def _words(sentence: Sentence) -> set[str]:
    return {word.casefold() for word in sentence.words if any(map(str.isalnum, word))}
