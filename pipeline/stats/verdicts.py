"""Judge all the changes of one task together: against zero, against a margin, and against a paper's figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from statistics import fmean, variance
from typing import NamedTuple

from .inference import Estimate, Verdict, holm, is_significant, verdict
from .noise import Noise, PairVariance, seed_pool

# For each kind of task's main metric, the change that is negligible unless a study says otherwise.
MARGINS = {"pearson": 0.005, "accuracy": 0.01, "map": 0.01}
_MEANS_OF_SHARES = ("accuracy", "map")  # each pair or group scores between 0 and 1
# Coarse, as the estimate is. The last is the most that a study may list.
_SEED_COUNTS = (4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500, 1000, 3000, 10_000)


class Evidence(NamedTuple):
    """A variant's change from its baseline for each seed, and the change that a paper gives, if any."""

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


class _Change(NamedTuple):
    mean: float
    noise: Noise
    quoted: float | None


@dataclass(frozen=True)
class Tests:
    """The tests of one task. `family` counts its variants, with any that lack evidence: a lost run eases no verdict."""

    metric: str
    margin: float
    family: int

    def judge(self, evidence: Sequence[Evidence]) -> list[Judgement]:
        """A judgement for each, with the seeds that the undecided ones need."""
        changes = _pooled(evidence)
        judgements = self._judge(changes)
        needed = {place: inf for place, each in enumerate(judgements) if each.verdict == Verdict.UNCLEAR}
        for seeds in _SEED_COUNTS:
            if waiting := [at for at in needed if needed[at] == inf and changes[at].noise.seeds < seeds]:
                more = [each._replace(noise=each.noise.with_seeds(max(seeds, each.noise.seeds))) for each in changes]
                later = self._judge(more)
                needed |= {place: seeds for place in waiting if later[place].verdict != Verdict.UNCLEAR}
        return [replace(each, seeds_needed=needed.get(place)) for place, each in enumerate(judgements)]

    def verdicts(self, evidence: Sequence[Evidence]) -> list[Judgement]:
        """As `judge`, without the seeds needed, which take most of its time."""
        return self._judge(_pooled(evidence))

    def _judge(self, changes: Sequence[_Change]) -> list[Judgement]:
        of_zero = self._holm([self._p(each, 0) for each in changes])
        of_margin = self._holm([self._p_beyond_margin(each) for each in changes])
        of_quoted = self._holm([1.0 if each.quoted is None else self._p(each, each.quoted) for each in changes])
        judgements = []
        for (mean, noise, quoted), p, p_margin, p_quoted in zip(changes, of_zero, of_margin, of_quoted, strict=True):
            ruled_out = None if quoted is None else is_significant(p_quoted)
            found = verdict(self.metric, mean, clear=is_significant(p), quoted=quoted)
            if is_significant(p_margin):
                found = Verdict.NEGLIGIBLE
            elif found == Verdict.UNCLEAR and quoted and ruled_out and falls_short(mean, quoted):
                found = Verdict.SMALLER
            judgements.append(Judgement(noise.interval(mean), p, found, ruled_out))
        return judgements

    def _p(self, change: _Change, truth: float) -> float:
        """Two-sided, for this true change."""
        noise = change.noise
        if self.metric in _MEANS_OF_SHARES:
            # So large a change needs some pairs to differ, though a small test set may hold none of them.
            noise = noise.at_least(abs(truth) * (1 - abs(truth)) / noise.sampling.pairs)
        return noise.p_value(change.mean - truth)

    def _p_beyond_margin(self, change: _Change) -> float:
        """Two one-sided tests, of which the one at the nearer end of the margin decides."""
        if abs(change.mean) >= self.margin:
            return 1.0
        return self._p(change, self.margin if change.mean > 0 else -self.margin) / 2

    def _holm(self, p_values: list[float]) -> list[float]:
        return holm(p_values + [1.0] * (self.family - len(p_values)))[: len(p_values)]


def falls_short(change: float, quoted: float) -> bool:
    """Whether a change is smaller in size than a quoted one. A larger change the other way is not."""
    return abs(change) < abs(quoted)


def _pooled(evidence: Sequence[Evidence]) -> list[_Change]:
    if not evidence:
        return []
    pool = seed_pool([each.by_seed for each in evidence])
    return [
        _Change(fmean(by_seed), Noise(len(by_seed), variance(by_seed), pool, sampling), quoted)
        for by_seed, sampling, quoted in evidence
    ]
