"""The exported manifests, records and derived figures, from which everything else in reports/ is made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import parse_stored, read_stored, safe_name
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record

from .derived import Derivation, DerivedStatistics
from .paper import Paper
from .results import ReportData

_DERIVED = "derived.json"
_FILE_BYTES = 500_000  # well below what git hosts and their hooks refuse


def read_manifests(folder: Path) -> list[Manifest]:
    found: dict[str, tuple[Path, Manifest]] = {}
    for path in _files(folder, "*.json"):
        manifest = read_stored(Manifest, path, "Run its study again, or delete it.")
        if manifest.study in found:
            raise UserError(f"{found[manifest.study][0]} and {path} both hold study '{manifest.study}'. Delete one.")
        found[manifest.study] = path, manifest
    return [manifest for _, manifest in found.values() if manifest.entries]  # an unused stage leaves an empty one


def read_records(reports: Path) -> dict[str, Record]:
    remedy = "Restore the file, or export it again with `mpsim report`."
    records = (
        parse_stored(Record, line, f"{path}, line {number}", remedy)
        for path in _files(reports / "records", "*.jsonl")
        for number, line in enumerate(path.read_bytes().splitlines(), 1)
        if line.strip()
    )
    return {record.trial.id: record for record in records}


def read_derived(reports: Path) -> DerivedStatistics:
    remedy = "Restore the file, or delete it and run `mpsim report` where the tasks are prepared."
    return (
        read_stored(DerivedStatistics, reports / _DERIVED, remedy)
        if (reports / _DERIVED).exists()
        else DerivedStatistics()
    )


def read_exports(reports: Path, papers: Sequence[Paper] = ()) -> ReportData:
    if not (manifests := read_manifests(reports / "manifests")):
        raise UserError(f"{reports} holds no exports (manifests/*.json). `mpsim report` writes them from MLflow.")
    return ReportData(manifests, read_records(reports), papers, read_derived(reports))


def export_files(results: ReportData) -> Iterator[tuple[str, str]]:
    """Each study's manifest, and its records a line each. A record goes with the first study that lists it."""
    yield _DERIVED, _derived_text(results.derived)
    first_listed = results.trials.distinct
    for study in results.studies.values():
        name = safe_name(study.name)
        yield f"manifests/{name}.json", _manifest_text(study.manifest)
        lines = (f"{record.model_dump_json()}\n" for record in first_listed.where(study=study.name).records)
        for number, text in enumerate(_parts(lines), 1):
            yield f"records/{name}-{number:03}.jsonl", text


def _manifest_text(manifest: Manifest) -> str:
    """A manifest with an entry a line, which keeps the file small and its diffs short."""
    head = manifest.model_dump_json(indent=2, exclude={"entries"}).removesuffix("\n}")
    entries = ",\n".join(f"    {entry.model_dump_json()}" for entry in manifest.entries)
    return f'{head},\n  "entries": [\n{entries}\n  ]\n}}\n'


def _derived_text(derived: DerivedStatistics) -> str:
    def section(name: str, entries: Mapping[str, Derivation]) -> str:
        lines = ",".join(f'\n    "{key}": {figures.model_dump_json()}' for key, figures in entries.items())
        return f'  "{name}": {{{lines}\n  }}'

    sections = ",\n".join([section("ensembles", derived.ensembles), section("contrasts", derived.contrasts)])
    return f'{{\n  "format": {derived.format},\n{sections}\n}}\n'


def _parts(lines: Iterable[str]) -> Iterator[str]:
    part: list[str] = []
    size = 0
    for line in lines:
        if part and size + len(line) > _FILE_BYTES:
            yield "".join(part)
            part, size = [], 0
        part.append(line)
        size += len(line)
    if part:
        yield "".join(part)


def _files(folder: Path, pattern: str) -> list[Path]:
    # Archives made on a Mac put a hidden twin beside each file.
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
