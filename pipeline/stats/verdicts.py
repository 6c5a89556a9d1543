"""Verdicts on several changes at once: each is tested against zero, against a margin, and against a paper's figure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from statistics import fmean, variance
from typing import NamedTuple

from .inference import Estimate, Verdict, holm, is_significant, verdict
from .noise import Noise, PairVariance, seed_pool

_MEANS_OF_SHARES = ("accuracy", "map", "mrr")  # each pair or group scores between 0 and 1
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


@dataclass(frozen=True)
class Family:
    """The changes in one metric that share Holm's correction and a pooled variance between seeds.

    `size` counts them, with any that lack evidence, so that a lost run eases no verdict.
    """

    metric: str
    margin: float
    size: int

    def judge(self, evidence: Sequence[Evidence], *, estimate_seeds: bool = True) -> list[Judgement]:
        """A judgement of each change. Estimating the seeds that the undecided ones need takes most of the time."""
        if not evidence:
            return []
        pool = seed_pool([each.by_seed for each in evidence])
        noises = [Noise(len(each.by_seed), variance(each.by_seed), pool, each.sampling) for each in evidence]
        judgements = self._test(evidence, noises)
        undecided = [at for at, each in enumerate(judgements) if each.verdict == Verdict.UNCLEAR]
        needed = dict.fromkeys(undecided if estimate_seeds else [], inf)
        for seeds in _SEED_COUNTS:
            waiting = [at for at in needed if needed[at] == inf and noises[at].seeds < seeds]
            if waiting:
                later = self._test(evidence, [noise.with_seeds(max(seeds, noise.seeds)) for noise in noises])
                needed |= {at: seeds for at in waiting if later[at].verdict != Verdict.UNCLEAR}
        return [replace(each, seeds_needed=needed.get(at)) for at, each in enumerate(judgements)]

    def _test(self, evidence: Sequence[Evidence], noises: Sequence[Noise]) -> list[Judgement]:
        changes = [(fmean(each.by_seed), noise, each.quoted) for each, noise in zip(evidence, noises, strict=True)]
        of_zero = self._holm([self._p(mean, noise, 0) for mean, noise, _ in changes])
        of_margin = self._holm([self._p_beyond_margin(mean, noise) for mean, noise, _ in changes])
        of_quoted = self._holm([self._p(*change) for change in changes])
        judgements = []
        for (mean, noise, quoted), p, p_margin, p_quoted in zip(changes, of_zero, of_margin, of_quoted, strict=True):
            ruled_out = None if quoted is None else is_significant(p_quoted)
            found = verdict(self.metric, mean, clear=is_significant(p), quoted=quoted)
            if is_significant(p_margin):
                found = Verdict.NEGLIGIBLE
            elif found == Verdict.UNCLEAR and quoted and ruled_out and abs(mean) < abs(quoted):
                found = Verdict.SMALLER
            judgements.append(Judgement(noise.interval(mean), p, found, ruled_out))
        return judgements

    def _p(self, mean: float, noise: Noise, truth: float | None) -> float:
        """The two-sided p-value of the hypothesis that the true change is `truth`. Without one, it is 1."""
        if truth is None:
            return 1.0
        if self.metric in _MEANS_OF_SHARES:
            # So large a change needs some pairs to differ, though a small test set may hold none of them.
            noise = noise.at_least(abs(truth) * (1 - abs(truth)) / noise.sampling.pairs)
        return noise.p_value(mean - truth)

    def _p_beyond_margin(self, mean: float, noise: Noise) -> float:
        """Two one-sided tests, of which the one at the nearer end of the margin decides."""
        if abs(mean) >= self.margin:
            return 1.0
        return self._p(mean, noise, self.margin if mean > 0 else -self.margin) / 2

    def _holm(self, p_values: list[float]) -> list[float]:
        return holm(p_values + [1.0] * (self.size - len(p_values)))[: len(p_values)]
