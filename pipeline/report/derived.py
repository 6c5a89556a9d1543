"""The export of what needs gold labels. The labels themselves are never exported."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.stats.inference import Sampling

if TYPE_CHECKING:
    from .exports import Run

NOT_DERIVED = "not derived"


class Figures(Strict):
    """`results` is a digest of the trials' metrics: a trial that is run again keeps its id, but not these figures."""

    results: str


class Ensemble(Figures):
    """The mean of the seeds' predictions. It says yes above `threshold`, the mean of theirs.

    `counts` is by bin of gold and then of prediction, each cutting the target's range evenly. `tracks` has their sizes.
    """

    split: str
    metrics: dict[str, float]
    threshold: float | None
    tracks: dict[str, int]
    counts: list[list[int]]


class Contrast(Figures):
    """A variant's runs against the baseline's of the same seeds, in the headline metric."""

    sampling: Sampling


class Derived(Versioned):
    """The keys list trial ids, by seed. A contrast's has the variant's and then the baseline's."""

    ensembles: dict[str, Ensemble] = {}
    contrasts: dict[str, Contrast] = {}

    def ensemble(self, runs: Sequence["Run"]) -> Ensemble | None:
        return _current(self.ensembles, finished(runs))

    def contrast(self, runs: Sequence["Run"], baseline: Sequence["Run"]) -> Contrast | None:
        after, before = paired(runs, baseline)
        return _current(self.contrasts, after + before)


def finished(runs: Sequence["Run"]) -> list["Run"]:
    """The runs that have scores, by seed."""
    return sorted((run for run in runs if run.metrics("test") or run.metrics("dev")), key=lambda run: run.entry.seed)


def paired(runs: Sequence["Run"], baseline: Sequence["Run"]) -> tuple[list["Run"], list["Run"]]:
    """Both sides' runs of the seeds that both finished."""
    after, before = ({run.entry.seed: run for run in finished(side)} for side in (runs, baseline))
    seeds = [seed for seed in after if seed in before]
    return [after[seed] for seed in seeds], [before[seed] for seed in seeds]


def key_of(runs: Sequence["Run"]) -> str:
    return " ".join(run.entry.trial_id for run in runs)


def results_of(runs: Sequence["Run"]) -> str:
    return value_digest([[run.metrics("dev"), run.metrics("test")] for run in runs])


FiguresT = TypeVar("FiguresT", bound=Figures)


def _current(stored: Mapping[str, FiguresT], runs: Sequence["Run"]) -> FiguresT | None:
    figures = stored.get(key_of(runs))
    return figures if figures and figures.results == results_of(runs) else None
