"""Trials as a pandas data frame."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.manifest import CHANGE, Entry, Manifest
from mpsim.pipeline.trial.record import Record

if TYPE_CHECKING:
    import pandas as pd

_FIXED_COLUMNS = {
    **dict.fromkeys(["trial_id", "study", "system", "task", "variant"], "str"),
    "seed": "int64",
    "fold": "Int64",
    "final": "bool",
    "outcome": "str",
    "seconds": "float64",
}
_NULLABLE = {"integer": "Int64", "boolean": "boolean"}  # else one gap would turn a column into floats or objects


def trials_frame(
    manifests: Iterable[Manifest], records: Mapping[str, Record], *, with_settings: bool = True
) -> "pd.DataFrame":
    """A row for each entry of the manifests, in their order. `records` are by trial id.

    After the fixed columns come the settings, by their dotted keys, and the metrics, such as `dev_pearson` or, for a
    track, `test-5_pearson`. Folds count from 1. An entry without a record has no `outcome`, and only swept settings.
    """
    import pandas as pd  # late, since Ray's workers and `mpsim --help` have no use for it

    entries = [(one.study, entry, records.get(entry.trial_id)) for one in manifests for entry in one.entries]
    facts = [_facts(study, entry, record) for study, entry, record in entries]
    columns = {name: pd.Series([row.get(name) for row in facts], dtype=dtype) for name, dtype in _FIXED_COLUMNS.items()}
    settings = [_settings(entry, record) for _, entry, record in entries] if with_settings else []
    metrics = [_metrics(record) for _, _, record in entries]
    for rows in (settings, metrics):
        for name in dict.fromkeys(name for row in rows for name in row if name not in _FIXED_COLUMNS):
            values = [row.get(name) for row in rows]
            columns[name] = pd.Series(values, dtype=_NULLABLE.get(pd.api.types.infer_dtype(values)))
    return pd.DataFrame(columns)


def metric_column(split: str, metric: str) -> str:
    return f"{split}_{metric}"


def _facts(study: str, entry: Entry, record: Record | None) -> dict[str, Any]:
    facts = {"study": study, **dict(entry)}
    if record is None:
        return facts
    fold = record.trial.fold.index + 1 if record.trial.fold else None
    return facts | {"fold": fold, "outcome": record.result.outcome, "seconds": record.result.seconds}


def _settings(entry: Entry, record: Record | None) -> dict[str, Any]:
    return flatten(record.trial.settings if record else entry.point.get(CHANGE, entry.point))


def _metrics(record: Record | None) -> dict[str, float]:
    splits = record.result.metrics if record else {}
    return {metric_column(split, metric): value for split in splits for metric, value in splits[split].items()}
