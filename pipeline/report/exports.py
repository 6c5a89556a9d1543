"""Read and write a report's folder. All else in it is made from its exports: manifests, records and statistics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, safe_name
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.sweep.manifests import read_manifests
from mpsim.pipeline.tracking.exported import read_records

from .derived import DerivedStatistics
from .results import Paper, ReportData

_DERIVED, _INVENTORY = "derived.json", ".generated.json"
_FILE_BYTES = 500_000  # well below what git hosts and their hooks refuse


class Inventory(Versioned):
    """The files that mpsim wrote in a report's folder, which are the only ones that it deletes."""

    files: tuple[str, ...] = ()


def read_derived(reports: Path) -> DerivedStatistics:
    if not (reports / _DERIVED).exists():
        return DerivedStatistics()
    remedy = "Restore the file, or delete it and run `mpsim report` where the tasks are prepared."
    return read_stored(DerivedStatistics, reports / _DERIVED, remedy)


def read_exports(reports: Path, papers: Sequence[Paper]) -> ReportData:
    manifests = read_manifests(reports / "manifests")
    if not manifests:
        raise UserError(f"{reports} holds no exports (manifests/*.json). `mpsim report` writes them from MLflow.")
    return ReportData(manifests, read_records(reports), papers, read_derived(reports))


def export_files(results: ReportData) -> Iterator[tuple[str, str]]:
    """Each export's path and text. A record goes with the first study that lists it.

    A record, an entry or a statistic takes one line, which keeps the files small and their diffs short.
    """
    derived = results.derived
    sections = ",\n".join([_section("ensembles", derived.ensembles), _section("contrasts", derived.contrasts)])
    yield _DERIVED, f'{{\n  "format": {derived.format},\n{sections}\n}}\n'
    first_listed = results.trials.distinct
    for study in results.studies.values():
        head = study.manifest.model_dump_json(indent=2, exclude={"entries"}).removesuffix("\n}")
        entries = ",\n".join(f"    {entry.model_dump_json()}" for entry in study.manifest.entries)
        yield f"manifests/{safe_name(study.name)}.json", f'{head},\n  "entries": [\n{entries}\n  ]\n}}\n'
        lines = (f"{record.model_dump_json()}\n" for record in first_listed.where(study=study.name).records)
        for number, text in enumerate(_in_small_files(lines), 1):
            yield f"records/{safe_name(study.name)}-{number:03}.jsonl", text


def publish(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write these files, and delete the others that mpsim wrote there before. With none, the folder goes if empty."""
    inventory = folder / _INVENTORY
    stale = set(read_stored(Inventory, inventory, "Delete it.").files if inventory.exists() else ()) - files.keys()
    # Files are listed before they exist, so that the next run can tidy up after an interrupted one.
    _write_inventory(inventory, stale | files.keys())
    for name in stale:
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            _delete(folder, Path(name))
    for name, content in files.items():
        _write(folder / name, content)
    _write_inventory(inventory, files)
    if not files:
        _delete(folder.parents[1], inventory.relative_to(folder.parents[1]))


def _section(name: str, entries: Mapping[str, Strict]) -> str:
    lines = ",".join(f'\n    "{key}": {entry.model_dump_json()}' for key, entry in entries.items())
    return f'  "{name}": {{{lines}\n  }}'


def _in_small_files(lines: Iterable[str]) -> Iterator[str]:
    text = ""
    for line in lines:
        if text and len(text) + len(line) > _FILE_BYTES:
            yield text
            text = ""
        text += line
    if text:
        yield text


def _write_inventory(path: Path, names: Iterable[str]) -> None:
    _write(path, Inventory(files=tuple(sorted(names))).model_dump_json(indent=2) + "\n")


def _write(path: Path, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    if not (path.is_file() and path.read_bytes() == data):
        with replacing(path) as scratch:
            scratch.write_bytes(data)


def _delete(root: Path, file: Path) -> None:
    """Delete a file, given relative to `root`, and the folders between them that this leaves empty."""
    (root / file).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in file.parents[:-1]:
            (root / parent).rmdir()
