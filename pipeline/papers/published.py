"""published.csv, which sums up a run's test scores over seeds, and the check of another run's scores against it.

docs/reports.md has the rules of the check.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field
from scipy.special import fdtri, ndtri, stdtrit

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.text import csv_text
from mpsim.pipeline.core.validation import Strict, validate
from mpsim.pipeline.tracking.exported import read_records
from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.upgrade.published import with_studies

from . import PAPERS

LineT = TypeVar("LineT", bound=BaseModel)

FILE_NAME = "published.csv"
# Records don't hold their groups. Those of TrecQA and WikiQA have fewer pairs than this.
_PAIRS_PER_UNIT = {"pairs": 1, "groups": 25}
# A paper's own model has all the metrics that the paper reports.
_PAPERS_METRICS = {
    (paper.system, task, DEFAULT_BASELINE): metrics for paper in PAPERS for task, metrics in paper.metrics.items()
}

# The chance of a false alarm in a whole run, from each of the three tests. Bonferroni's correction shares it out.
_LEVEL_OF_MEANS, _LEVEL_OF_FEW_SEEDS, _LEVEL_OF_SPREADS = 0.004, 0.002, 0.0005
_FEWEST_FREEDOM = 4  # with less, Student's t is so wide that it would pass almost any score
_ERRORS_IN_A_SPREAD = (
    2  # where a training settles, its seeds spread by about one standard error of the test set, or less
)
_UNTRAINED_LIMIT = 0.05  # no seed of training moves such a score, though vectors learnt on another machine may
_ROUNDING = 1e-4  # the last digit shown: runs without any spread may still differ by this much
_MOST_EXTRA_SPREAD = 0.1  # holds where too few seeds were published for a test to tell
_MOST_EXTRA_IF_UNSETTLED = 0.28  # which a score of zero among three seeds still exceeds
_WIDEST_USEFUL_LIMIT = 0.2


class Summary(Strict):
    """A line of the file. `spread` is the standard deviation over seeds, and `runs` has the runs' fingerprints."""

    system: str
    task: str
    variant: str
    metric: str
    mean: float
    spread: Annotated[float, Field(ge=0)] | None = None
    seeds: Annotated[int, Field(ge=1)]
    runs: str
    study: str

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.system, self.task, self.variant, self.metric

    @property
    def is_headline(self) -> bool:
        return (self.system, self.task, self.variant) in _PAPERS_METRICS


class Score(Summary):
    """A summary of runs whose records are at hand, with what these tell of its noise.

    `units` is about how many independent pairs or questions were scored. A system that is not `trained` has no epochs.
    """

    units: float = Field(exclude=True)
    trained: bool = Field(exclude=True)


@dataclass(frozen=True)
class Check:
    """One of our scores against the published one."""

    ours: Score
    published: Summary
    family: int = 1  # the scores that are judged together, for Bonferroni's correction
    seeded_family: int = 1  # those of them with several seeds on either side
    usual_spread: float = 0.0  # of the published seeds, pooled over the scores of this study and task

    @property
    def difference(self) -> float:
        return self.ours.mean - self.published.mean

    @property
    def erratic(self) -> bool:
        """Whether our seeds disagree far more than the published ones, as they do when one has failed."""
        if self.ours.spread is None:
            return False
        if self.unsettled:  # where a score's own few seeds may agree by luck
            return self.ours.spread > self.usual_spread + _MOST_EXTRA_IF_UNSETTLED
        own = self.published.spread or 0.0
        most = own + _MOST_EXTRA_SPREAD
        if self.published.seeds > 1:
            f_test = fdtri(self.ours.seeds - 1, self.published.seeds - 1, 1 - _LEVEL_OF_SPREADS / self.seeded_family)
            most = min(most, max(own, _ROUNDING) * sqrt(f_test))
        return self.ours.spread > most

    @property
    def limit(self) -> float:
        """The difference that seeds alone stay within. Erratic seeds don't widen it."""
        ours, published = self.ours, self.published
        their_spread = published.spread or 0.0
        our_spread = their_spread if self.erratic else ours.spread or 0.0
        freedom = ours.seeds + published.seeds - 2
        error = sqrt(1 / ours.seeds + 1 / published.seeds)  # of the difference, for a spread of 1
        limits = []
        if freedom:  # Student's t, on the pooled spread
            pooled = sqrt(((ours.seeds - 1) * our_spread**2 + (published.seeds - 1) * their_spread**2) / freedom)
            limits.append(stdtrit(freedom, 1 - _LEVEL_OF_MEANS / self.seeded_family / 2) * pooled * error)
        if freedom < _FEWEST_FREEDOM:  # the normal distribution, on an assumed spread
            assumed = max(self._assumed_spread, our_spread, their_spread)
            limits.append(ndtri(1 - _LEVEL_OF_FEW_SEEDS / self.family / 2) * assumed * error)
            if not ours.trained:
                limits.append(_UNTRAINED_LIMIT)
        return max(float(min(limits)), _ROUNDING)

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
    def unsettled(self) -> bool:
        """Whether the published seeds disagree so much that another run's may well exceed `_MOST_EXTRA_SPREAD`."""
        return self.usual_spread > _MOST_EXTRA_SPREAD / 4

    @property
    def outside(self) -> bool:
        return self.erratic or abs(self.difference) > self.limit

    @property
    def has_verdict(self) -> bool:
        """A limit that almost any score would keep to passes none."""
        return self.outside or self.limit <= _WIDEST_USEFUL_LIMIT


class _ResultsRow(BaseModel):
    """A row of results.csv."""

    system: str
    task: str
    variant: str
    split: str
    metric: str
    value: float
    trial_id: str
    study: str


def check_scores(ours: Sequence[Score], published: Sequence[Summary]) -> list[Check]:
    """A check of each of our scores that was published."""
    by_key = {summary.key: summary for summary in published}
    variances = defaultdict(list)
    for summary in published:
        variances[summary.study, summary.task].append((summary.spread or 0.0) ** 2 * (summary.metric != "mse"))
    matched = [(one, by_key[one.key]) for one in ours if one.key in by_key]
    checks = [Check(one, its, usual_spread=sqrt(fmean(variances[its.study, its.task]))) for one, its in matched]
    # Scores with one seed on each side take only the test for few seeds, and so don't weaken the others.
    several = sum(check.ours.seeds + check.published.seeds > 2 for check in checks)
    return [replace(check, family=len(checks), seeded_family=max(several, 1)) for check in checks]


def summarise(reports: Path, counts: Callable[[Record], bool]) -> list[Score]:
    """The main test metrics in results.csv, from the runs that `counts` accepts."""
    records = {trial_id: record for trial_id, record in read_records(reports).items() if counts(record)}
    groups = defaultdict(list)
    path, remedy = reports / "results.csv", "Run `mpsim report` to write it."
    for row in _validated(_ResultsRow, _read(path, remedy), path, remedy):
        if row.split != "test" or row.trial_id not in records:
            continue
        headline = kind_of(records[row.trial_id].trial.target).headline
        if row.metric in _PAPERS_METRICS.get((row.system, row.task, row.variant), [headline]):
            groups[row.system, row.task, row.variant, row.metric].append(row)
    return [
        Score(
            system=system,
            task=task,
            variant=variant,
            metric=metric,
            mean=round(fmean(row.value for row in rows), 6),
            spread=round(stdev(row.value for row in rows), 6) if len(rows) > 1 else None,
            seeds=len(rows),
            runs=" ".join(fingerprint(records[row.trial_id]) for row in rows),
            study=rows[0].study,
            units=_units(records[rows[0].trial_id], task),
            trained=bool(records[rows[0].trial_id].result.curve),
        )
        for (system, task, variant, metric), rows in groups.items()
    ]


def _units(record: Record, task: str) -> float:
    """`task` may be one of the tracks of the record's, which are about equally long."""
    pairs = len(record.result.predictions.get("test", ()))
    tracks = 1 if task == record.trial.task else sum(split.startswith("test-") for split in record.result.metrics)
    return max(pairs / tracks / _PAIRS_PER_UNIT[kind_of(record.trial.target).units], 1)


def fingerprint(record: Record) -> str:
    """A digest of this very run: a repeat may give the same scores, but not in the same time."""
    return value_digest([record.trial.id, record.result.metrics, record.result.seconds])[:8]


def published_text(summaries: Iterable[Summary]) -> str:
    return csv_text(list(Summary.model_fields), ([*summary.model_dump().values()] for summary in summaries))


def read_published(path: Path, reports: Path) -> list[Summary]:
    remedy = "Restore it, or write it from your own results: mpsim verify --publish"
    return _validated(Summary, with_studies(_read(path, remedy), reports / "results.csv"), path, remedy)


def _read(path: Path, remedy: str) -> list[dict[str, str]]:
    if not path.is_file():
        raise UserError(f"{path} is missing. {remedy}")
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file, restkey="surplus"))


def _validated(model: type[LineT], rows: list[dict[str, str]], path: Path, remedy: str) -> list[LineT]:
    filled = ({key: cell for key, cell in row.items() if cell} for row in rows)
    try:
        return [validate(model, row, f"{path}, line {number}") for number, row in enumerate(filled, 2)]
    except UserError as error:
        raise UserError(f"{error}\n{remedy}") from None
