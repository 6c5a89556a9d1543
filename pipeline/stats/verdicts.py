"""Verdicts on several changes at once: each is tested against zero, against a margin, and against a paper's figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import inf, nan
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .inference import CONFIDENCE, Estimate, Verdict, holm, verdict
from .noise import Floats, Noise, Numbers, PairVariance

Flags = NDArray[np.bool_]

# Means, or nearly so, in which each unit scores between 0 and 1.
_MEANS_OF_SHARES = ("accuracy", "map", "mrr", "f1", "macro_f1", "roc_auc", "pr_auc")
_STEPWISE = ("f1", "macro_f1", "mrr")  # these move in steps, and rest on units that may be few
# Coarse, as the estimate is. The last is the most that a study may list.
_SEED_COUNTS = (4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500, 1000, 3000, 10_000)


class Evidence(NamedTuple):
    """A change in a score for each seed, its variance over samples of pairs, and the change that a paper gives."""

    by_seed: Sequence[float]
    sampling: PairVariance
    quoted: float | None = None


@dataclass(frozen=True)
class Judgement:
    """What the tests say of one change. `p` is for a true change of zero, with Holm's correction.

    `rules_out_quoted` is None without a quoted change. `seeds_needed` is for an undecided change alone: how many seeds
    in all would probably decide it, or infinity if the pairs are too few for any number.
    """

    interval: Estimate
    p: float
    verdict: Verdict
    rules_out_quoted: bool | None
    seeds_needed: float | None = None


class Findings(NamedTuple):
    """What the tests find of each change in a family. A change is `smaller` than a quoted one that it rules out."""

    differs: Flags
    negligible: Flags
    rules_out_quoted: Flags
    smaller: Flags

    @property
    def undecided(self) -> Flags:
        return ~(self.differs | self.negligible | self.smaller)


@dataclass(frozen=True)
class Family:
    """The changes in one metric that share Holm's correction and a pooled variance between seeds.

    `size` counts them, with any that lack evidence, so that a lost run eases no verdict.
    """

    metric: str
    margin: float
    size: int

    def judge(self, evidence: Sequence[Evidence]) -> list[Judgement]:
        """A judgement of each change, in the same order."""
        if not evidence:
            return []
        means, noise = np.array([fmean(each.by_seed) for each in evidence]), _noise_of(evidence)
        quoted = np.array([each.quoted for each in evidence], np.float64)
        found = self.test(means, noise, quoted)
        null = self.noise_if(0, noise)
        intervals = np.transpose(null.interval(means)).tolist()
        p_values = holm(null.p_value(means).tolist() + [1.0] * (self.size - len(evidence)))
        needed = self._seeds_needed(means, noise, quoted, found.undecided)
        judgements = []
        for at, each in enumerate(evidence):
            said = verdict(self.metric, means[at], clear=found.differs[at], quoted=each.quoted)
            if found.negligible[at]:
                said = Verdict.NEGLIGIBLE
            elif said == Verdict.UNCLEAR and found.smaller[at]:
                said = Verdict.SMALLER
            ruled_out = None if each.quoted is None else bool(found.rules_out_quoted[at])
            judgements.append(Judgement(Estimate(*intervals[at]), p_values[at], said, ruled_out, needed.get(at)))
        return judgements

    def test(self, means: Floats, noise: Noise, quoted: Numbers = nan) -> Findings:
        """The three tests of each change.

        Args:
            means: The mean changes, on the last axis. Axes before it hold other families.
            noise: Their noise.
            quoted: The change that a paper gives for each, or NaN.
        """
        differs = self._rejects(abs(means), self.noise_if(0, noise))
        # Two one-sided tests, of which the one at the nearer end of the margin decides.
        negligible = self._rejects(self.margin - abs(means), self.noise_if(self.margin, noise), sides=1)
        ruled_out = self._rejects(abs(means - quoted), self.noise_if(quoted, noise).against_one_run())
        return Findings(differs, negligible, ruled_out, ruled_out & (abs(means) < abs(quoted)))

    def noise_if(self, truth: Numbers, noise: Noise) -> Noise:
        """The `noise` if the true change were `truth`, given that two models can agree on a small test set by luck."""
        pairs = noise.sampling.pairs
        if self.metric in _MEANS_OF_SHARES:
            noise = noise.at_least(abs(truth) * (1 - abs(truth)) / pairs)  # so large a change needs some to differ
        if self.metric in _STEPWISE:
            noise = noise.at_least(1 / pairs**2)  # as if one differed
        return noise

    def _rejects(self, distances: Floats, noise: Noise, sides: int = 2) -> Flags:
        """Which means lie too far from a hypothesis. Holm's steps need only the intervals' widths, and no p-value."""
        rejected = np.zeros(distances.shape, bool)
        while True:
            left = np.maximum(self.size - rejected.sum(axis=-1, keepdims=True), 1)
            further = ~rejected & (distances > noise.half_width((1 - CONFIDENCE) * 2 / sides / left))
            if not further.any():
                return rejected
            rejected |= further

    def _seeds_needed(self, means: Floats, noise: Noise, quoted: Floats, undecided: Flags) -> dict[int, float]:
        """For the place of each undecided change, the first count of seeds that would decide it."""
        seeds = np.maximum(np.array(_SEED_COUNTS)[:, None], noise.seeds)
        later = self.test(np.broadcast_to(means, seeds.shape), noise.with_seeds(seeds), quoted)
        decided = ~later.undecided & (seeds > noise.seeds)
        places = np.flatnonzero(undecided).tolist()
        return {at: min(compress(_SEED_COUNTS, decided[:, at]), default=inf) for at in places}


def _noise_of(evidence: Sequence[Evidence]) -> Noise:
    most = max(len(each.by_seed) for each in evidence)
    by_seed = np.array([[*each.by_seed] + [nan] * (most - len(each.by_seed)) for each in evidence])
    sampling = np.array([(each.sampling.pairs, each.sampling.shared, each.sampling.total) for each in evidence])
    return Noise.of(by_seed, PairVariance(*sampling.T))
