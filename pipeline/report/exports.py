"""The exported manifests, records and derived figures, from which everything else in reports/ is made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import parse_stored, read_stored, safe_name
from mpsim.pipeline.trial.manifest import Entry, Manifest
from mpsim.pipeline.trial.record import Record

from .derived import Derived, Figures
from .paper import BASELINE

MAIN_STUDY = "tables"
_DERIVED = "derived.json"
_FILE_BYTES = 500_000  # well below what git hosts and their hooks refuse


@dataclass(frozen=True)
class Run:
    """A trial that a study lists. `record` is None if the trial is missing."""

    entry: Entry
    record: Record | None

    def metrics(self, split: str) -> dict[str, float]:
        """Empty unless the trial finished: one that was cut short stands in for nothing."""
        if self.record is None or self.record.result.outcome != "finished":
            return {}
        return self.record.result.metrics.get(split, {})


@dataclass(frozen=True)
class Study:
    """`derived` is that of the whole report, since studies share trials."""

    manifest: Manifest
    runs: list[Run]
    derived: Derived

    @property
    def name(self) -> str:
        return self.manifest.study

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(run.entry.task for run in self.runs))

    def select(self, task: str, variant: str | None = None) -> list[Run]:
        return [run for run in self.runs if run.entry.task == task and variant in (None, run.entry.variant)]

    def variants(self, task: str) -> list[str]:
        """The first is the baseline: `full`, or else the first that the study names."""
        names = dict.fromkeys(run.entry.variant for run in self.select(task))
        return sorted(names, key=lambda name: name != BASELINE)

    def baseline(self, task: str) -> list[Run]:
        return [run for name in self.variants(task)[:1] for run in self.select(task, name)]


def join(manifests: Iterable[Manifest], records: Mapping[str, Record], derived: Derived | None = None) -> list[Study]:
    """The studies with their runs: the main one first, then by name."""
    return [
        Study(manifest, [Run(entry, records.get(entry.trial_id)) for entry in manifest.entries], derived or Derived())
        for manifest in sorted(manifests, key=lambda manifest: (manifest.study != MAIN_STUDY, manifest.study))
    ]


def select(studies: Iterable[Study], name: str, task: str, variant: str | None = None) -> list[Run]:
    """No runs, if there is no such study."""
    return [run for study in studies if study.name == name for run in study.select(task, variant)]


def records_of(runs: Iterable[Run]) -> list[Record]:
    return [run.record for run in runs if run.record]


def read_manifests(folder: Path) -> list[Manifest]:
    found: dict[str, tuple[Path, Manifest]] = {}
    for path in _files(folder, "*.json"):
        manifest = read_stored(Manifest, path, "Run its study again, or delete it.")
        if manifest.study in found:
            raise UserError(f"{found[manifest.study][0]} and {path} both hold study '{manifest.study}'. Delete one.")
        found[manifest.study] = path, manifest
    return [manifest for _, manifest in found.values()]


def read_records(reports: Path) -> dict[str, Record]:
    remedy = "Restore the file, or export it again with `mpsim report`."
    records = (
        parse_stored(Record, line, f"{path}, line {number}", remedy)
        for path in _files(reports / "records", "*.jsonl")
        for number, line in enumerate(path.read_bytes().splitlines(), 1)
        if line.strip()
    )
    return {record.trial.id: record for record in records}


def read_derived(reports: Path) -> Derived:
    remedy = "Restore the file, or delete it and run `mpsim report` where the tasks are prepared."
    return read_stored(Derived, reports / _DERIVED, remedy) if (reports / _DERIVED).exists() else Derived()


def read_exports(reports: Path) -> list[Study]:
    if not (manifests := read_manifests(reports / "manifests")):
        raise UserError(f"{reports} holds no exports (manifests/*.json). `mpsim report` writes them from MLflow.")
    return join(manifests, read_records(reports), read_derived(reports))


def export_files(studies: Sequence[Study]) -> Iterator[tuple[str, str]]:
    """Each study's manifest, and its records a line each. A record goes with the first study that lists it."""
    if studies:
        yield _DERIVED, _derived_text(studies[0].derived)
    exported: set[str] = set()
    for study in studies:
        name = safe_name(study.name)
        yield f"manifests/{name}.json", _manifest_text(study.manifest)
        fresh = {run.entry.trial_id: run.record for run in study.runs if run.entry.trial_id not in exported}
        exported.update(fresh)
        lines = (f"{record.model_dump_json()}\n" for record in fresh.values() if record)
        for number, text in enumerate(_parts(lines), 1):
            yield f"records/{name}-{number:03}.jsonl", text


def _manifest_text(manifest: Manifest) -> str:
    """An entry a line, which keeps the file small and its diffs short."""
    head = manifest.model_dump_json(indent=2, exclude={"entries"}).removesuffix("\n}")
    entries = ",\n".join(f"    {entry.model_dump_json()}" for entry in manifest.entries)
    return f'{head},\n  "entries": [\n{entries}\n  ]\n}}\n'


def _derived_text(derived: Derived) -> str:
    def section(name: str, entries: Mapping[str, Figures]) -> str:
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
