"""A selection of the trials that studies list, and their scores over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.trial.record import Record

OTHER_VERSION = "other version"


@dataclass(frozen=True)
class Row:
    """A trial as one study lists it. Its `record` is None if it is missing."""

    study: str
    trial_id: str
    system: str
    task: str
    variant: str
    seed: int
    final: bool
    task_title: str
    record: Record | None
    edited: bool  # the system's files have changed since the trial ran
    other_version: bool = False  # `Trials.of_one_version` has taken its record away

    @property
    def has_scores(self) -> bool:
        return bool(self.record and self.record.result.outcome == "finished" and self.record.result.metrics)


class Trials:
    """Rows in an order. The methods that take a column take the name of a field of `Row`."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.rows = list(rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Trials") -> "Trials":
        return Trials(self.rows + other.rows)

    def where(self, **wanted: object) -> "Trials":
        """The rows with these values in these columns. A list admits several values, and puts the rows in its order."""
        rows = self.rows
        for column, value in reversed(wanted.items()):
            groups = Trials(rows).by(column)
            values = dict.fromkeys(value) if isinstance(value, list) else [value]
            rows = [row for each in values for row in groups.get(each, ())]
        return Trials(rows)

    def by(self, column: str) -> dict[Any, "Trials"]:
        """The rows of each of a column's values, in the order in which the values first occur."""
        groups = defaultdict(list)
        for row in self.rows:
            groups[getattr(row, column)].append(row)
        return {value: Trials(rows) for value, rows in groups.items()}

    def values(self, column: str) -> list[Any]:
        """Each of a column's values once, in the order in which they first occur."""
        return list(dict.fromkeys(getattr(row, column) for row in self.rows))

    def of_one_version(self, lead: str | None = None) -> "Trials":
        """These trials for a table that draws on several studies, which may have run at different times.

        Each system keeps one version of its code, and each task one of its pairs. The other rows lose their records.
        The versions are those of the study `lead`, then those that have not been edited since, then the first.
        """
        rows = list(self.rows)
        kept: dict[tuple[str, str], str] = {}
        for at, row in sorted(enumerate(rows), key=lambda each: (each[1].study != lead, each[1].edited)):
            if not row.record:
                continue
            trial = row.record.trial
            versions = {("system", trial.system): trial.code}
            if "test" in trial.inputs:
                versions["task", trial.task] = trial.inputs["train"] + trial.inputs["test"]
            if all(kept.get(key, digest) == digest for key, digest in versions.items()):
                kept |= versions
            else:
                rows[at] = replace(row, record=None, other_version=True)
        return Trials(rows)

    @property
    def distinct(self) -> "Trials":
        """The first row of each trial, which several studies or variants may list."""
        return Trials(same.rows[0] for same in self.by("trial_id").values())

    @cached_property
    def finished(self) -> "Trials":
        """The trials that ran to their end and have scores, by seed."""
        return Trials(sorted((row for row in self.rows if row.has_scores), key=lambda row: row.seed))

    @property
    def ids(self) -> list[str]:
        return self.values("trial_id")

    @cached_property
    def records(self) -> list[Record]:
        return [row.record for row in self.rows if row.record]

    @property
    def seed_count(self) -> int:
        return len(self.values("seed"))

    @property
    def is_sample(self) -> bool:
        return any(record.used_the_sample for record in self.records)

    @property
    def headline(self) -> str:
        """The main metric of their task, which only a record can tell."""
        return kind_of(self.records[0].trial.target).headline if self.records else "score"

    @property
    def units(self) -> str:
        """What their intervals resample: pairs, or groups."""
        return kind_of(self.records[0].trial.target).units if self.records else "pairs"

    @cached_property
    def split(self) -> str:
        """The split to show: `test`, unless they were scored on held-out pairs alone."""
        return "dev" if self.metrics("dev") and not self.metrics("test") else "test"

    @property
    def tracks(self) -> list[str]:
        """The splits that are tracks of their test pairs, such as `test-5`."""
        splits = (split for record in self.finished.records for split in record.result.metrics)
        return [split for split in dict.fromkeys(splits) if split.startswith("test-")]

    @property
    def absence(self) -> str:
        """Why these trials give no number, such as `diverged` or `missing`."""
        if any(row.other_version for row in self.rows):
            return OTHER_VERSION
        outcomes = {record.result.outcome_in_words for record in self.records} - {"finished"}
        return ", ".join(sorted(outcomes)) or "missing"

    def metrics(self, split: str) -> set[str]:
        return {metric for record in self.finished.records for metric in record.result.metrics.get(split, {})}

    def scores(self, split: str, metric: str) -> list[float]:
        """The score of each finished trial that has one, by seed."""
        measured = (record.result.metrics.get(split, {}) for record in self.finished.records)
        return [metrics[metric] for metrics in measured if metric in metrics]

    def cost(self, name: str) -> float | None:
        """The mean of a field of `Cost`, if any of them has measured it."""
        costs = [record.result.value(name) for record in self.finished.records]
        measured = [cost for cost in costs if cost is not None]
        return fmean(measured) if measured else None


def joined(parts: Iterable[Trials]) -> Trials:
    return Trials(row for part in parts for row in part)


def mean_curve(records: Sequence[Record]) -> list[dict[str, float]]:
    """The mean of the learning curves, over the epochs that all of them reached."""
    curve = []
    for epoch, points in enumerate(zip(*(record.result.curve for record in records), strict=False), 1):
        shared = [key for key in points[0] if all(key in point for point in points)]
        curve.append({"epoch": epoch} | {key: fmean(point[key] for point in points) for key in shared})
    return curve
