"""A study of factors on one task: the two sides of each effect, and the simplest combination that suffices."""

from collections.abc import Mapping
from functools import cached_property
from statistics import fmean

from mpsim.pipeline.stats.factorial import Factors, aliases, is_plus
from mpsim.pipeline.stats.ranking import direction
from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE, Manifest, factors_in

from .comparison import Comparison
from .trials import Trials

# Models count as equal in size within this share and so many bytes, as when only their stored settings differ.
_LIKE_SIZE = 1.001, 100


class Factorial:
    """All the combinations of a study on one task.

    Args:
        manifest: The study's.
        trials: Its trials on the task, with those on folds.
        metric: The metric that judges them.
        margin: The loss that a combination may have, and still suffice.

    Attributes:
        finals: The trials of each combination that score the test pairs.
        held_out: Those that choose among the combinations: the trials on folds or, without any, the final ones.
        aliases: Each main effect and pair, with the terms that this design confounds it with.
    """

    def __init__(self, manifest: Manifest, trials: Trials, metric: str, margin: float) -> None:
        self.metric, self.margin = metric, margin
        self.finals: Mapping[str, Trials] = trials.where(final=True).by("variant")
        self.held_out: Mapping[str, Trials] = trials.where(final=False).by("variant") or self.finals
        self.aliases = aliases(manifest.factors, list(map(factors_in, self.finals)))

    def confounded(self, term: Factors) -> list[Factors]:
        """The main effects and pairs that can't be told from this one."""
        return [other for other in self.aliases[term] if other in self.aliases]

    def contrasts(self, split: str) -> dict[Factors, Comparison]:
        """The two sides of each term. Of terms that are confounded, the first stands for all."""
        order = list(self.aliases)
        firsts = [term for term in order if all(order.index(term) < order.index(one) for one in self.confounded(term))]
        return {
            term: Comparison.of(self._side(term, True), self._side(term, False), self.metric, split) for term in firsts
        }

    @cached_property
    def simplest(self) -> str | None:
        """The smallest model that loses no more than the margin on held-out pairs, or None if there are none.

        Among models of one size, it is the one that applies the most factors, and then the best.
        """
        changes = {}
        for name, trials in self.held_out.items():
            baseline = self.held_out.get(DEFAULT_BASELINE, Trials())
            by_seed = Comparison.of([trials], [baseline], self.metric, "dev").by_seed
            if by_seed:
                changes[name] = direction(self.metric) * fmean(by_seed)
        sizes = {
            name: self.held_out[name].cost("model_bytes") or 0 for name in changes if changes[name] >= -self.margin
        }
        share, slack = _LIKE_SIZE
        smallest = [name for name in sizes if sizes[name] <= share * min(sizes.values()) + slack]
        return max(smallest, key=lambda name: (len(factors_in(name)), changes[name]), default=None)

    def _side(self, term: Factors, plus: bool) -> list[Trials]:
        return [trials for name, trials in self.finals.items() if is_plus(factors_in(name), term) == plus]
