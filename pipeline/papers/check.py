"""Judge a reproduction's scores by the published ones. docs/reports.md has the rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from statistics import fmean

from mpsim.pipeline.stats.inference import pooled_limit, widest_spread

from .published import Summary

_ROUNDING = 1e-4  # the last digit shown: runs without any spread may still differ by this much
_MOST_EXTRA_SPREAD = 0.1  # holds where too few seeds were published for a test to tell
_WIDEST_USEFUL_LIMIT = 0.2


@dataclass(frozen=True)
class Check:
    """One of our scores against the published one."""

    ours: Summary
    published: Summary
    among: int = 1  # how many scores are judged together
    relatives: Sequence[Summary] = ()  # the published variants of the same system, task and metric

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
            # Three seeds say little of a spread, so the other variants' seeds count too.
            known = [each for each in self.relatives or [self.published] if each.seeds > 1]
            freedoms = [each.seeds - 1 for each in known]
            typical = sqrt(fmean([(each.spread or 0.0) ** 2 for each in known], freedoms))
            most = min(most, widest_spread(self.ours.seeds, max(own, typical, _ROUNDING), sum(freedoms), self.among))
        return self.ours.spread > most

    @property
    def limit(self) -> float | None:
        """The difference that seeds alone stay within, if there is a spread to tell. Erratic seeds don't widen it."""
        ours, published = self.ours, self.published
        spread = published.spread if self.erratic else ours.spread
        if spread is None and published.spread is None:
            return None
        limit = pooled_limit([(ours.seeds, spread or 0.0), (published.seeds, published.spread or 0.0)], self.among)
        return None if limit is None else max(limit, _ROUNDING)

    @property
    def outside(self) -> bool:
        return self.erratic or (self.limit is not None and abs(self.difference) > self.limit)

    @property
    def has_verdict(self) -> bool:
        """A limit that almost any score would keep to passes none."""
        return self.outside or (self.limit is not None and self.limit <= _WIDEST_USEFUL_LIMIT)


def check_scores(ours: Sequence[Summary], published: Sequence[Summary]) -> list[Check]:
    """A check of each of our scores that was published."""
    by_key, relatives = {summary.key: summary for summary in published}, defaultdict(list)
    for summary in published:
        relatives[summary.system, summary.task, summary.metric].append(summary)
    checks = [
        Check(one, by_key[one.key], relatives=relatives[one.system, one.task, one.metric])
        for one in ours
        if one.key in by_key
    ]
    among = sum(check.ours.seeds + check.published.seeds > 2 for check in checks)
    return [replace(check, among=among) for check in checks]
