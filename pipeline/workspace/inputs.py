"""What a prepared task or table is made from, and the record of that which its folder keeps."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from mpsim.pipeline.core.files import checksum, has_checksum, value_digest
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.data.settings import DownloadSource, TaskSettings
from mpsim.pipeline.data.task import task_file
from mpsim.pipeline.data.task_files import source_files
from mpsim.pipeline.embeddings.settings import EmbeddingSettings

from .paths import Workspace

_RECORD = "inputs.json"


class _File(Strict):
    """A file's content. Its size tells most edits without reading it."""

    size: int
    checksum: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(size=path.stat().st_size, checksum=checksum(path))

    def fits(self, path: Path) -> bool:
        return path.stat().st_size == self.size and has_checksum(path, self.checksum)


class InputRecord(Versioned):
    """The content of inputs.json. It holds no time, no path of the machine and nothing of the code."""

    settings: dict[str, Any]
    files: dict[str, _File]
    downloads: dict[str, DownloadSource] = {}  # those that were read, and whether each was the sample
    output: str = ""  # a digest of what was made

    def write(self, folder: Path) -> None:
        """Call this once the folder holds what was made."""
        write_stored(self.model_copy(update={"output": _content_digest(folder)}), folder / _RECORD)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None for what an earlier release prepared."""
        return read_stored(cls, path, "Delete it.") if (path := folder / _RECORD).exists() else None

    def describes(self, folder: Path) -> bool:
        """False once an earlier release has filled the folder again, which leaves the record in it."""
        return self.output == _content_digest(folder)


@dataclass(frozen=True)
class StageInputs:
    """The settings that are not at their defaults, by dotted key, and the files, by names that outlast a move."""

    settings: dict[str, Any]
    files: dict[str, Path] = field(default_factory=dict)

    def record(self, downloads: Mapping[str, DownloadSource] | None = None) -> InputRecord:
        """Call this before the files are read, so that an edit made meanwhile counts as a change."""
        files = {name: _File.of(path) for name, path in self.files.items() if path.is_file()}
        return InputRecord(settings=self.settings, files=files, downloads=dict(downloads or {}))

    def changes_since(self, record: InputRecord) -> Iterator[str]:
        """Each difference, in words. A file that is absent from this machine is none."""
        # The source of downloads counts only while a table comes from them, so it has no default to be compared with.
        one_sided = (record.settings.keys() ^ self.settings.keys()) & {"download.source"}
        for key in sorted((record.settings.keys() | self.settings.keys()) - one_sided):
            # Compared as text, since the order of a task's tracks counts.
            old, new = (_shown(settings, key) for settings in (record.settings, self.settings))
            if old != new:
                yield f"{key} has changed from {old} to {new}"
        present = {name: path for name, path in self.files.items() if path.is_file()}
        for name, path in present.items():
            if name not in record.files:
                yield f"{path} is new among its files"
            elif not record.files[name].fits(path):
                yield f"{path} has changed"
        if len(present) == len(self.files):
            yield from (f"{name} is no longer among its files" for name in record.files if name not in present)

    def __or__(self, other: "StageInputs") -> "StageInputs":
        return StageInputs(self.settings | other.settings, self.files | other.files)


def task_inputs(workspace: Workspace, name: str, settings: TaskSettings) -> StageInputs:
    return StageInputs(
        _departures(f"tasks.{name}", settings), source_files(settings, workspace.resolve(settings.folder))
    )


def table_inputs(
    workspace: Workspace, stage: str, task: str, settings: EmbeddingSettings, source: DownloadSource
) -> StageInputs:
    """A table is cut to its task's words, or learnt from them, so the prepared task is among its files."""
    return _vector_inputs(workspace, stage, settings, source) | StageInputs(
        {}, {"the task": task_file(workspace.prepared / task)}
    )


def _vector_inputs(
    workspace: Workspace, stage: str, settings: EmbeddingSettings, source: DownloadSource
) -> StageInputs:
    own = getattr(settings, stage)
    paths = filter(None, [own.own_file, getattr(own, "own_corpus", None)])
    inputs = StageInputs(
        _departures(f"embeddings.{stage}", own, "dims", "tasks"),  # these two say which tables there are, not how
        {path: workspace.resolve(path) for path in paths},
    )
    downloaded = StageInputs({"download.source": source})
    match stage:
        case "glove" if not own.names_a_file:
            return inputs | downloaded
        case "paragram" if not own.names_a_file:  # trained on PPDB, starting from glove
            return inputs | downloaded | _vector_inputs(workspace, "glove", settings, source)
        case "pos" if own.own_file:  # tagged by the spaCy model
            return inputs | downloaded
    return inputs


def _departures(section: str, settings: BaseModel, *without: str) -> dict[str, Any]:
    """Defaults are left out, so that a setting which a later release adds makes nothing stale."""
    values = settings.model_dump(mode="json", exclude_defaults=True, exclude=set(without))
    return {f"{section}.{key}": value for key, value in values.items()}


def _shown(settings: Mapping[str, Any], key: str) -> str:
    return json.dumps(settings[key], ensure_ascii=False) if key in settings else "its default"


def _content_digest(folder: Path) -> str:
    made = (file for kind in ("json", "safetensors") for file in folder.rglob(f"[!.]*.{kind}") if file.name != _RECORD)
    return value_digest({file.relative_to(folder).as_posix(): checksum(file) for file in made})
