"""The records that a report has exported. In a clone, they are the only ones."""

from pathlib import Path

from mpsim.pipeline.core.stored import parse_stored
from mpsim.pipeline.trial.record import Record


def read_records(reports: Path) -> dict[str, Record]:
    remedy = "Restore the file, or export it again with `mpsim report`."
    records = (
        parse_stored(Record, line, f"{path}, line {number}", remedy)
        for path in sorted((reports / "records").glob("[!.]*.jsonl"))
        for number, line in enumerate(path.read_bytes().splitlines(), 1)
        if line.strip()
    )
    return {record.trial.id: record for record in records}
