"""The time by which a search must have ended."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from mpsim.pipeline.trial.trial import Trial

from .estimate import CostModel, training_share

_SAFETY = 1.25  # a factor on a trial's expected time, since one that misses the deadline is lost whole


@dataclass(frozen=True)
class Deadline:
    """A search starts only what is expected to end by `end`, a time of `time.time`, and drops what runs past it.

    `slots` is the number of trials that run at a time. The search ends early enough for its winner to be trained
    `reserve` more times on the whole training set.
    """

    end: float
    slots: int
    reserve: float = 0.0

    def seconds_left(self, costs: CostModel, best: Trial | None) -> float:
        """The time that is left for the search, if the trial `best` turns out to be the winner's."""
        reserved = self.reserve * costs.seconds(best) / training_share(best) if best else 0.0
        return self.end - time.time() - reserved

    def allows(self, costs: CostModel, trials: Sequence[Trial], best: Trial | None, wait: float = 0.0) -> bool:
        """Whether the trials of one point fit in after `wait` seconds, whether it or the `best` so far then wins."""
        needed = _SAFETY * math.ceil(len(trials) / self.slots) * costs.seconds(trials[0])
        return wait + needed <= min(self.seconds_left(costs, trials[0]), self.seconds_left(costs, best))
