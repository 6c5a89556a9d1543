"""published.csv of the releases fa6b8db and 11d36a2, which has no column `study`."""

import csv
from pathlib import Path


def with_studies(rows: list[dict[str, str]], results: Path) -> list[dict[str, str]]:
    """The rows, each with its study. An old row's is looked up in `results`, the results.csv that it sums up."""
    if all("study" in row for row in rows):
        return rows
    lines = results.read_text("utf-8-sig", errors="replace").splitlines() if results.is_file() else []
    studies = {_variant(row): row.get("study") for row in csv.DictReader(lines)}
    return [{"study": studies.get(_variant(row)) or "unknown"} | row for row in rows]


def _variant(row: dict[str, str]) -> tuple[str | None, ...]:
    return row.get("system"), row.get("task"), row.get("variant")
