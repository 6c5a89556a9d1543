"""Two sides of trials on one task, paired by seed: a variant and its baseline, or the two levels of a factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Self

from mpsim.pipeline.core.validation import flatten

from .trials import Trials, joined


@dataclass(frozen=True)
class Comparison:
    """The change in a metric from the trials `before` to those `after`. Both are in the order of their seeds.

    `split` is `dev`, `test`, or a track such as `test-5`. `planned` has the trials of the other seeds too.
    """

    after: Trials
    before: Trials
    metric: str
    split: str
    planned: Trials

    @classmethod
    def of(cls, after: Sequence[Trials], before: Sequence[Trials], metric: str, split: str) -> Self:
        """Compare the mean of some variants with that of others, on the seeds that all of them have finished."""
        seeds = sorted(set.intersection(*map(_finished_seeds, [*after, *before])))
        sides = joined(after).where(seed=seeds), joined(before).where(seed=seeds)
        return cls(*sides, metric, split, joined([*after, *before]))

    @cached_property
    def trials(self) -> Trials:
        return self.after + self.before

    @cached_property
    def by_seed(self) -> list[float]:
        """The change with each seed. Empty if the pairs leave the metric undefined."""
        scores = [[side.scores(self.split, self.metric) for side in sides] for sides in self._seeds]
        return [fmean(after) - fmean(before) for after, before in scores if after and before]

    @property
    def is_identical(self) -> bool:
        """Whether, with each seed, both sides gave every pair the same scores."""
        return not any(self.by_seed) and all(_outputs(after) == _outputs(before) for after, before in self._seeds)

    @property
    def _seeds(self) -> list[tuple[Trials, Trials]]:
        return list(zip(self.after.by("seed").values(), self.before.by("seed").values(), strict=True))


def _finished_seeds(trials: Trials) -> set[int]:
    return {seed for seed, rows in trials.by("seed").items() if len(rows.finished) == len(rows)}


def _outputs(trials: Trials) -> Sequence[object]:
    """The predictions, in a fixed order. The metrics beside them tell if thresholds differ to any effect."""
    results = [record.result for record in trials.records]
    return sorted((sorted(one.predictions.items()), sorted(flatten(one.metrics).items())) for one in results)
