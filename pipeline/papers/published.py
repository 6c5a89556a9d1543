"""published.csv: the test scores of a run, summed up over seeds, for other runs to be compared with."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.text import csv_text
from mpsim.pipeline.core.validation import Strict, validate
from mpsim.pipeline.report.exports import read_records
from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE
from mpsim.pipeline.trial.record import Record

from . import PAPERS

FILE_NAME = "published.csv"
# Records don't hold their groups. Those of TrecQA and WikiQA have fewer pairs than this.
_PAIRS_PER_UNIT = {"pairs": 1, "groups": 25}
# A paper's own model has all the metrics that the paper reports.
_PAPERS_METRICS = {
    (paper.system, task, DEFAULT_BASELINE): metrics for paper in PAPERS for task, metrics in paper.metrics.items()
}


class Summary(Strict):
    """A line of the file. `spread` is the standard deviation over seeds, and `runs` has the runs' fingerprints.

    Files of earlier releases name no `study`.
    """

    system: str
    task: str
    variant: str
    metric: str
    mean: float
    spread: Annotated[float, Field(ge=0)] | None = None
    seeds: Annotated[int, Field(ge=1)]
    runs: str
    study: str | None = None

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


def summarise(reports: Path, counts: Callable[[Record], bool]) -> list[Score]:
    """The main test metrics in results.csv, from the runs that `counts` accepts."""
    records = {trial_id: record for trial_id, record in read_records(reports).items() if counts(record)}
    groups = defaultdict(list)
    for row in _read(_ResultsRow, reports / "results.csv", "Run `mpsim report` to write it."):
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


def read_published(path: Path) -> list[Summary]:
    return list(_read(Summary, path, "Restore it, or write it from your own results: mpsim verify --publish"))


LineT = TypeVar("LineT", bound=BaseModel)


def _read(model: type[LineT], path: Path, remedy: str) -> Iterator[LineT]:
    if not path.is_file():
        raise UserError(f"{path} is missing. {remedy}")
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.DictReader(file, restkey="surplus")
        for row in rows:
            try:
                yield validate(model, {key: cell for key, cell in row.items() if cell}, f"{path}, line {rows.line_num}")
            except UserError as error:
                raise UserError(f"{error}\n{remedy}") from None
