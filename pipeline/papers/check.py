"""Judge a reproduction's scores by the published ones. docs/reports.md has the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt

from mpsim.pipeline.stats.inference import known_limit, pooled_limit, widest_spread

from .published import Score, Summary

# The chance of a false alarm in a whole run, from each of the three tests. Bonferroni's correction shares it out.
_LEVEL_OF_MEANS, _LEVEL_OF_FEW_SEEDS, _LEVEL_OF_SPREADS = 0.004, 0.002, 0.0005
_FEWEST_FREEDOM = 4  # with less, Student's t is so wide that it would pass almost any score
_ERRORS_IN_A_SPREAD = 2  # the published seeds all spread by less than one standard error of their test set
_UNTRAINED_LIMIT = 0.05  # no seed of training moves such a score, though vectors learnt on another machine may
_ROUNDING = 1e-4  # the last digit shown: runs without any spread may still differ by this much
_MOST_EXTRA_SPREAD = 0.1  # holds where too few seeds were published for a test to tell
_WIDEST_USEFUL_LIMIT = 0.2


@dataclass(frozen=True)
class Check:
    """One of our scores against the published one."""

    ours: Score
    published: Summary
    family: int = 1  # the scores that are judged together, for Bonferroni's correction
    seeded_family: int = 1  # those of them with several seeds on either side

    @property
    def difference(self) -> float:
        return self.ours.mean - self.published.mean

    @property
    def erratic(self) -> bool:
        """Whether our seeds disagree far more than the published ones, as they do when one has failed."""
        if self.ours.spread is None:
            return False
        own = self.published.spread or 0.0
        most = own + _MOST_EXTRA_SPREAD
        if self.published.seeds > 1:
            level = _LEVEL_OF_SPREADS / self.seeded_family
            most = min(most, widest_spread(self.ours.seeds, max(own, _ROUNDING), self.published.seeds - 1, level))
        return self.ours.spread > most

    @property
    def limit(self) -> float:
        """The difference that seeds alone stay within. Erratic seeds don't widen it."""
        ours, published = self.ours, self.published
        spreads = [(published.spread if self.erratic else ours.spread) or 0.0, published.spread or 0.0]
        seeds = [ours.seeds, published.seeds]
        limit = pooled_limit(list(zip(seeds, spreads, strict=True)), _LEVEL_OF_MEANS / self.seeded_family) or 0.0
        if sum(seeds) - 2 < _FEWEST_FREEDOM:
            assumed = known_limit(seeds, max(self._assumed_spread, *spreads), _LEVEL_OF_FEW_SEEDS / self.family)
            assumed = assumed if ours.trained else min(assumed, _UNTRAINED_LIMIT)
            limit = assumed if sum(seeds) == 2 else min(limit, assumed)
        return max(limit, _ROUNDING)

    @property
    def _assumed_spread(self) -> float:
        """The most that seeds are taken to spread by where too few ran to tell. It shrinks as the test set grows."""
        score, metric = self.published.mean, self.published.metric
        if metric in ("pearson", "spearman"):
            deviation = 1 - score**2
        elif metric == "mse":
            deviation = sqrt(2) * score
        else:  # a mean of shares
            deviation = sqrt(max(score * (1 - score), 0))
        return _ERRORS_IN_A_SPREAD * deviation / sqrt(self.ours.units)

    @property
    def outside(self) -> bool:
        return self.erratic or abs(self.difference) > self.limit

    @property
    def has_verdict(self) -> bool:
        """A limit that almost any score would keep to passes none."""
        return self.outside or self.limit <= _WIDEST_USEFUL_LIMIT


def check_scores(ours: Sequence[Score], published: Sequence[Summary]) -> list[Check]:
    """A check of each of our scores that was published."""
    by_key = {summary.key: summary for summary in published}
    checks = [Check(one, by_key[one.key]) for one in ours if one.key in by_key]
    # Scores with one seed on each side take only the test for few seeds, and so don't weaken the others.
    several = sum(check.ours.seeds + check.published.seeds > 2 for check in checks)
    return [replace(check, family=len(checks), seeded_family=max(several, 1)) for check in checks]
