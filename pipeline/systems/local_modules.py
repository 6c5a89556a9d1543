"""Make Python import the present source of a user's modules, as a trial's id has it, and not an earlier one."""

import importlib
import sys
from collections.abc import Set
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path

import psutil

from mpsim.pipeline.core.files import package_files

_CLOCK_SECONDS = 2  # a process's start is known only so well
_imported: dict[Path, bytes] = {}  # each file's source when a system last imported it


def forget_if_moved(package: str) -> None:
    """Unload a module that an earlier system imported, if its name now leads to another file."""
    loaded, present = _file_of(package), PathFinder.find_spec(package)
    if loaded in _imported and present and present.origin and Path(present.origin).resolve() != loaded:
        _unload({package})


def forget_if_edited(files: Set[Path]) -> None:
    """If one of these files has changed since it was imported, unload it, with all that may hold its objects."""
    sources = {file: file.read_bytes() for file in files - set(package_files())}
    if any(_may_have_changed(file, sources[file]) for file in _loaded(sources.keys()).values()):
        _unload({name.partition(".")[0] for name in _loaded(sources.keys() | _imported.keys())} - {"mpsim"})
    for file in sources:
        _drop_old_bytecode(file)
    _imported.update(sources)
    importlib.invalidate_caches()


def _loaded(files: Set[Path]) -> dict[str, Path]:
    """The modules that have been imported from these files, by name."""
    stems = {file.parent.name if file.stem == "__init__" else file.stem for file in files}
    names = [name for name in list(sys.modules) if name.rpartition(".")[2] in stems - {"__main__"}]
    found = {name: _file_of(name) for name in names}
    return {name: file for name, file in found.items() if file and file in files}


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).resolve() if isinstance(file, str) else None


def _may_have_changed(file: Path, source: bytes) -> bool:
    if file in _imported:
        return _imported[file] != source
    # The caller imported it, at some time since the process began.
    return bool(file.stat().st_ctime > psutil.Process().create_time() - _CLOCK_SECONDS)


def _unload(packages: Set[str]) -> None:
    for name in list(sys.modules):
        if name.partition(".")[0] in packages:
            del sys.modules[name]


def _drop_old_bytecode(file: Path) -> None:
    """Python goes by a source's size and its time in whole seconds, and so misses a quick edit."""
    bytecode = Path(cache_from_source(str(file)))
    with suppress(OSError):
        if bytecode.stat().st_mtime_ns <= file.stat().st_ctime_ns:
            bytecode.unlink()
