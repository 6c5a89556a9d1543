"""The text of `mpsim errors`: a table of slices, what it means, and the largest wins and losses."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from math import floor, log10
from typing import NamedTuple

import numpy as np

from mpsim.model.tasks.kinds import Floats, TaskKind
from mpsim.pipeline.core.text import aligned, counted, one_line, truncated
from mpsim.pipeline.stats.inference import CONFIDENCE, Estimate, Verdict
from mpsim.pipeline.stats.noise import FEWEST_SEEDS, links
from mpsim.pipeline.stats.slices import slice_intervals

from .paired import PairedPredictions, Side
from .slicing import Slicing

_WIDTH = 100
_LONGEST_NAME, _LONGEST_SENTENCE = 40, 300  # characters
_ROUNDING = 1e-9  # seeds' changes that cancel out leave less


class SliceResult(NamedTuple):
    """Both sides' mean scores on one slice, over the seeds. Too small a slice has no `interval`."""

    slicing: str
    name: str
    size: int
    baseline: float
    variant: float
    interval: Estimate | None
    verdict: str


def judge_slices(paired: PairedPredictions, slicings: Sequence[Slicing]) -> list[SliceResult]:
    """The result on all units, which no choice of slices changes, and then on each slice."""
    slices = [("All", "", np.arange(len(paired.units)))]
    slices += [(each.title, name, units) for each in slicings for name, units in each.slices]
    changes, pairs, shares = paired.changes, paired.pairs, bool(paired.kind.label_names)
    linked = None if pairs.groups else links(pairs.a, pairs.b)
    intervals = []
    for together in (slices[:1], slices[1:]):
        parts = [changes[:, units] for *_, units in together]
        sentences = [] if linked is None else [linked[units] for *_, units in together]
        intervals += slice_intervals(parts, sentences, shares=shares)
    results = []
    for (title, name, units), interval in zip(slices, intervals, strict=True):
        before, after = (float(side.values[:, units].mean()) for side in (paired.baseline, paired.variant))
        results.append(SliceResult(title, name, len(units), before, after, interval, _verdict(paired, interval)))
    return results


def describe_errors(paired: PairedPredictions, slicings: Sequence[Slicing], examples: int) -> str:
    """All that the command prints, with so many `examples` each of wins and of losses."""
    baseline, variant, measure = paired.baseline, paired.variant, paired.measure
    heading = one_line(
        f"{paired.study}: {variant.name} against {baseline.name}, on the {paired.split} pairs of "
        f"{paired.task.name}, over {counted(len(variant.records), 'seed')}"
    )
    if not paired.changes.any() and np.array_equal(baseline.scores, variant.scores):
        return f"{heading}\nEvery prediction is {Verdict.IDENTICAL}."
    results = judge_slices(paired, slicings)
    unit = " (%)" if measure.unit == "percent" else ""
    notes = (textwrap.fill(one_line(note), _WIDTH) for note in _notes(paired, slicings, results))
    blocks = [
        f"{heading}\n{measure.title}{unit}: {'lower' if measure.lower_is_better else 'higher'} is better.",
        _table(paired, results),
        "\n".join(notes),
    ]
    return "\n\n".join([*blocks, *_examples(paired, examples)])


def _verdict(paired: PairedPredictions, interval: Estimate | None) -> str:
    if interval is None:
        return f"too few {paired.kind.units}"
    if len(paired.variant.records) < FEWEST_SEEDS:
        return "too few seeds"
    if interval.holds(0):
        return Verdict.UNCLEAR
    return Verdict.BETTER if (interval.value < 0) == paired.measure.lower_is_better else Verdict.WORSE


def _table(paired: PairedPredictions, results: Sequence[SliceResult]) -> str:
    scale, decimals = (100, 1) if paired.measure.unit == "percent" else (1, _decimals(paired.kind))

    def figure(value: float, sign: str = "") -> str:
        return f"{scale * value:{sign}z.{decimals}f}"

    names = (truncated(one_line(side.name), _LONGEST_NAME) for side in (paired.baseline, paired.variant))
    rows = [["Slice", "", paired.kind.units.capitalize(), *names, "Change", f"{CONFIDENCE:.0%} interval"]]
    for at, (slicing, name, size, before, after, interval, _) in enumerate(results):
        title = "" if at and results[at - 1].slicing == slicing else slicing
        ends = f"{figure(interval.low, '+')} to {figure(interval.high, '+')}" if interval else ""
        labels = (truncated(one_line(text), _LONGEST_NAME) for text in (title, name))
        rows.append([*labels, f"{size:,}", figure(before), figure(after), figure(after - before, "+"), ends])
    verdicts = ["Verdict", *(result.verdict for result in results)]
    return "\n".join("  ".join([*row, verdict]) for row, verdict in zip(aligned(rows, 2), verdicts, strict=True))


def _decimals(kind: TaskKind) -> int:
    """Enough to show a thousandth of the labels' range."""
    return max(3 - floor(log10(kind.high - kind.low)), 1)


def _notes(paired: PairedPredictions, slicings: Sequence[Slicing], results: Sequence[SliceResult]) -> Iterator[str]:
    units, intervals = paired.kind.units, sum(result.interval is not None for result in results)
    corrected = f"Except on all {units}, the intervals are corrected for {counted(intervals - 1, 'slice')}"
    if intervals and len(paired.variant.records) >= FEWEST_SEEDS:
        yield f"{corrected}. They cover the noise of seeds and of {units}."
    elif intervals:
        yield f"{corrected}. They cover the noise of {units} alone."
        yield f"Other seeds may change every figure: a verdict takes {FEWEST_SEEDS}."
    if paired.kind.grouped:
        yield "A group has the mean of its pairs' numbers."
    yield from (f"{slicing.title}: {slicing.note}." for slicing in slicings if slicing.note)
    if paired.variant.records[0].used_the_sample:
        yield "These are the bundled sample's pairs, and say nothing of the real corpus."
    if paired.split == "test" and paired.task.dev:
        yield "To change a model by what you see, look at --split dev, so that the test pairs choose nothing."


def _examples(paired: PairedPredictions, count: int) -> Iterator[str]:
    """The units with the largest mean gain, and those with the largest loss."""
    gains = paired.changes.mean(axis=0) * (-1 if paired.measure.lower_is_better else 1)
    tie_breaker = _confidence(paired, paired.variant) - _confidence(paired, paired.baseline)
    for noun, sign in (("wins", 1), ("losses", -1)):
        largest = np.lexsort((-sign * tie_breaker, -sign * gains.round(9)))
        chosen = [unit for unit in largest[:count] if sign * gains[unit] > _ROUNDING]
        if chosen:
            lines = (line for unit in chosen for line in _example(paired, unit))
            yield "\n".join([f"Largest {noun} of {one_line(paired.variant.name)}", *lines])


def _confidence(paired: PairedPredictions, side: Side) -> Floats:
    """The mean probability of each pair's true label, or 0 where scores are no probabilities."""
    gold, scores = paired.pairs.gold.astype(int), side.scores.mean(axis=0)
    if paired.kind.headline != "accuracy":
        return np.zeros(len(paired.units))
    by_label = scores if paired.kind.output_shape else np.column_stack([1 - scores, scores])
    return np.asarray(by_label[np.arange(len(gold)), gold])


def _example(paired: PairedPredictions, unit: int) -> Iterator[str]:
    kind, pairs, rows = paired.kind, paired.pairs, paired.units[unit]
    row = max(rows, key=lambda row: pairs.gold[row])  # in a group, the first right answer
    if kind.grouped:
        label = f"{pairs.gold[rows].sum():.0f} right of {counted(len(rows), 'answer')}"
    else:
        label = f"label {kind.label_names[int(pairs.gold[row])] if kind.label_names else f'{pairs.gold[row]:.4g}'}"
    answers = (f"{side.name}: {_answer(paired, side, unit)}" for side in (paired.baseline, paired.variant))
    yield "  " + one_line("; ".join([label, *answers]))
    for sentence in (pairs.a[row], pairs.b[row]):
        yield "    " + truncated(one_line(sentence.text), _LONGEST_SENTENCE)


def _answer(paired: PairedPredictions, side: Side, unit: int) -> str:
    """What one side made of a unit, over the seeds."""
    kind, values = paired.kind, side.values[:, unit]
    if kind.grouped:
        return f"AP {values.mean():.2f}"
    if not kind.label_names:
        return f"{side.scores[:, unit].mean():z.{_decimals(kind) - 1}f}"
    right = f"right with {values.sum():.0f} of {counted(len(values), 'seed')}"
    if not kind.output_shape or values.all():
        return right
    mistakes = Counter(side.scores[values == 0, unit].argmax(axis=1).tolist())
    return f"{right}, or else {kind.label_names[mistakes.most_common(1)[0][0]]}"
