"""Selections from the frame of trials, and their scores over seeds."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import pandas as pd

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.tracking.frame import metric_column, trials_frame
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record

OTHER_VERSION = "other version"


@dataclass(frozen=True, eq=False)
class Trials:
    """Some rows of `trials_frame`, which also have the `record` (None if missing), `point` and `task_title`.

    `edited` tells that the system's files have changed since the trial, and `other_version` is set by `of_one_version`.
    """

    frame: pd.DataFrame

    @staticmethod
    def of(
        manifest: Manifest, records: Mapping[str, Record], task_titles: Mapping[str, str], edited: Collection[str] = ()
    ) -> "Trials":
        entries = manifest.entries
        found = [records.get(entry.trial_id) for entry in entries]
        frame = trials_frame({manifest.study: entries}, records, with_settings=False).assign(
            record=pd.Series(found, dtype=object),
            edited=[record is not None and record.trial.code in edited for record in found],
            other_version=False,
            point=[entry.point for entry in entries],
            point_id=[value_digest(entry.point) for entry in entries],
            task_title=[task_titles.get(entry.task, entry.task) for entry in entries],
        )
        return Trials(frame)

    @staticmethod
    def join(parts: Iterable["Trials"]) -> "Trials":
        return Trials(pd.concat([part.frame for part in parts], ignore_index=True))

    def __add__(self, other: "Trials") -> "Trials":
        return Trials.join([self, other])

    def __len__(self) -> int:
        return len(self.frame)

    def __iter__(self) -> Iterator[Any]:
        """The rows, as named tuples."""
        yield from self.frame.itertuples(index=False)

    def where(self, **wanted: object) -> "Trials":
        """The rows with these values in these columns. A list admits several values, and puts the rows in its order."""
        frame = self.frame
        for column, value in reversed(wanted.items()):
            if isinstance(value, list):
                places = frame[column].map({one: place for place, one in enumerate(value)})
                frame = frame.loc[places.dropna().sort_values(kind="stable").index]
            else:
                frame = frame[frame[column] == value]
        return Trials(frame)

    def by(self, column: str) -> dict[Any, "Trials"]:
        """The rows of each value, in the order in which the values first occur."""
        return {value: Trials(rows) for value, rows in self.frame.groupby(column, sort=False)}

    def values(self, column: str) -> list[Any]:
        """Each of a column's values once, in the order in which they first occur."""
        return list(dict.fromkeys(self.frame[column].dropna().tolist()))

    def of_one_version(self, lead: str | None = None) -> "Trials":
        """These trials for a table that draws on several studies, which may have run at different times.

        Each system keeps one version of its code, and each task one of its pairs. The other rows lose their records.
        The versions are those of the study `lead`, then those that have not been edited since, then the first.
        """
        rows, versions, others = list(self), dict[tuple[str, str], str](), set[int]()
        for number, row in sorted(enumerate(rows), key=lambda each: (each[1].study != lead, each[1].edited)):
            if not row.record:
                continue
            trial = row.record.trial
            own = {("system", trial.system): trial.code}
            if "test" in trial.inputs:
                own["task", trial.task] = trial.inputs["train"] + trial.inputs["test"]
            if all(versions.get(key, digest) == digest for key, digest in own.items()):
                versions |= own
            else:
                others.add(number)
        records = [None if number in others else row.record for number, row in enumerate(rows)]
        frame = self.frame.reset_index(drop=True)
        return Trials(frame.assign(record=pd.Series(records, dtype=object), other_version=frame.index.isin(others)))

    @property
    def distinct(self) -> "Trials":
        """The first row of each trial, which several studies or variants may list."""
        return Trials(self.frame.drop_duplicates("trial_id"))

    @cached_property
    def finished(self) -> "Trials":
        """The trials that have scores, by seed. A trial that was cut short stands in for nothing."""
        scored = [bool(one and one.result.outcome == "finished" and one.result.metrics) for one in self.frame.record]
        return Trials(self.frame.loc[scored].sort_values("seed", kind="stable"))

    @property
    def ids(self) -> list[str]:
        return self.values("trial_id")

    @cached_property
    def records(self) -> list[Record]:
        return [record for record in self.frame.record if record]

    @property
    def seed_count(self) -> int:
        return len(self.values("seed"))

    @property
    def is_sample(self) -> bool:
        return any(record.used_the_sample for record in self.records)

    @property
    def headline(self) -> str:
        """The main metric of their task, which only a record can tell."""
        return next((kind_of(record.trial.target).headline for record in self.records), "score")

    @property
    def units(self) -> str:
        """What their intervals draw again: pairs, or groups."""
        return next((kind_of(record.trial.target).units for record in self.records), "pairs")

    @property
    def split(self) -> str:
        """The split to show: `test`, unless they were scored on held-out pairs alone."""
        return "dev" if self.metrics("dev") and not self.metrics("test") else "test"

    @property
    def absence(self) -> str:
        """Why these trials give no number, such as `diverged` or `missing`."""
        if self.frame.other_version.any():
            return OTHER_VERSION
        return ", ".join(sorted({one.result.outcome_in_words for one in self.records} - {"finished"})) or "missing"

    def metrics(self, split: str) -> set[str]:
        return {metric for record in self.finished.records for metric in record.result.metrics.get(split, {})}

    def scores(self, split: str, metric: str) -> list[float]:
        """The score of each finished trial that has one, by seed."""
        column = self.finished.frame.get(metric_column(split, metric))
        return [] if column is None else list(column.dropna())

    def paired_with(self, baseline: "Trials") -> tuple["Trials", "Trials"]:
        """These trials and the baseline's, for the seeds that both finished."""
        seeds = sorted({*self.finished.values("seed")} & {*baseline.finished.values("seed")})
        return self.finished.where(seed=seeds), baseline.finished.where(seed=seeds)


def mean_curve(records: Sequence[Record]) -> list[dict[str, float]]:
    """The mean of the learning curves, over the epochs that all of them reached."""
    return [
        {"epoch": epoch}
        | {key: fmean(point[key] for point in points) for key in points[0] if all(key in point for point in points)}
        for epoch, points in enumerate(zip(*(record.result.curve for record in records), strict=False), 1)
    ]
