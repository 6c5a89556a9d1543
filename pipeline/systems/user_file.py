"""Run a user's system file.

The file runs from memory, so that it travels to workers. The modules that it imports are loaded anew once they are
edited, so that a trial runs the source that its id stands for.
"""

import builtins
import importlib
import linecache
import sys
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import cache_from_source, decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import psutil

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import package_files, value_digest
from mpsim.pipeline.core.source_digest import imported_files, imports_of, is_library, locate, module_files

from .user_errors import MODULE_PREFIX, formatted_from

_TORCH_FREE = {*sys.stdlib_module_names, "numpy", "pandas", "pydantic", "scipy", "sklearn"}
_CLOCK_SECONDS = 2  # a process's start is known only so well
_imported: dict[Path, bytes] = {}  # each file's source when a system last imported it


@dataclass(frozen=True, eq=False)
class UserFile:
    """A user's system file and the modules beside it that it imports, held in `sources` by their file names."""

    path: Path
    sources: dict[str, bytes]

    @classmethod
    def read(cls, path: Path) -> Self:
        path = path.absolute()
        sources, waiting = {}, [path]
        while waiting:
            file = waiting.pop()
            if file.name not in sources:
                sources[file.name] = _checked_source(file)
                names = {name for name in imports_of(sources[file.name]).names - {"mpsim"} if name.isidentifier()}
                beside = (file.with_name(f"{name}.py") for name in names if not is_library(name))
                waiting += filter(Path.is_file, beside)
        return cls(path, sources)

    def other_files(self) -> list[Path]:
        """The modules on disk that the sources import, libraries aside."""
        self.module()  # first, since it may add to sys.path
        imports = [imports_of(source) for source in self.sources.values()]
        tops = {name: name.partition(".")[0] for each in imports for name in each.names}
        others = {name: top for name, top in tops.items() if top and not self._carries(top)}
        for top in others.values():
            forget_if_moved(top)
        lost = [top for top in others.values() if not locate(top)]
        if lost and any(each.changes_path for each in imports):
            raise UserError(
                f"{self.path} changes sys.path, and its module '{min(lost)}' can't be found once the file has run. "
                "mpsim could not notice an edit to it. Change the path at the top of the file."
            )
        return [file for name in others for file in module_files(name, self.path)]

    @cached_property
    def may_use_torch(self) -> bool:
        """Whether the sources import anything, at the top or later, that could import torch."""
        names = {name for source in self.sources.values() for name in imports_of(source).names}
        tops = {name.partition(".")[0] for name in names if name != "mpsim" and not name.startswith("mpsim.systems")}
        return not all(top in _TORCH_FREE or self._carries(top) for top in tops)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it without its modules, which a copy runs anew."""
        return type(self), (self.path, self.sources)

    def module(self, name: str | None = None) -> ModuleType:
        """The file's module, or that of another of the `sources`. Each runs once for this object."""
        name = name or self.path.name
        key = MODULE_PREFIX + value_digest(name)  # the same in every process, since a pickle names its classes by it
        if key not in self._modules:
            # Not at the top: it loads numpy, and every command imports this module.
            from mpsim.model.training.isolation import seeded_generators, standard_settings

            if any(each.partition(".")[0] == "torch" for each in imports_of(self.sources[name]).names):
                import torch  # noqa: F401 - first, so that the seed covers what the file draws as it runs
            with standard_settings(), seeded_generators(0):
                self._run(name, key)
        return self._modules[key]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let pickle find this object's modules by their names, which another version of the file may have taken."""
        displaced = {key: sys.modules.get(key) for key, own in self._modules.items() if sys.modules.get(key) is not own}
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            for key, module in displaced.items():
                sys.modules.pop(key, None)
                if module:
                    sys.modules[key] = module

    @cached_property
    def _modules(self) -> dict[str, ModuleType]:
        """The user's modules that have run for this file, by their names in `sys.modules`."""
        return {}

    @cached_property
    def _checked_imports(self) -> set[tuple[str, ...]]:
        return set()

    def _run(self, name: str, key: str) -> None:
        sys.modules[key] = self._modules[key] = module = ModuleType(key)
        module.__file__ = place = str(self.path.with_name(name))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        # Tracebacks and debuggers then show the lines that ran, on a machine without the file too.
        linecache.cache[place] = 0, None, decode_source(self.sources[name]).splitlines(keepends=True), place
        try:
            exec(compile(self.sources[name], place, "exec"), vars(module))
        except BaseException:
            del self._modules[key]
            raise

    def _carries(self, module: str) -> bool:
        return f"{module}.py" in self.sources.keys() - {self.path.name}

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """The `import` statement of the sources: it takes their own modules from memory, and reloads edited ones."""
        if not level and self._carries(name):
            return self.module(f"{name}.py")
        package, statement = name.partition(".")[0], (name, *(fromlist or ()))
        is_fixed = package in ("mpsim", "__main__") or package.startswith(MODULE_PREFIX)  # pickle imports these too
        if level or is_fixed or statement in self._checked_imports:
            return builtins.__import__(name, globals, locals, fromlist, level)
        self._checked_imports.add(statement)
        if is_library(package):
            return builtins.__import__(name, globals, locals, fromlist, level)
        forget_if_moved(package)
        names = [name, *(f"{name}.{each}" for each in fromlist or ())]
        forget_if_edited(imported_files(*(file for each in names for file in module_files(each, self.path))))
        imported = builtins.__import__(name, globals, locals, fromlist, level)
        self._modules.update({key: each for key, each in sys.modules.copy().items() if key.split(".")[0] == package})
        return imported


def _checked_source(file: Path) -> bytes:
    source = file.read_bytes()
    try:
        compile(source, file, "exec")
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{file} is not valid Python:\n{formatted_from(error, None)}") from error
    if imports_of(source).dynamic:
        raise UserError(
            f"{file} loads code by a path or by a computed name. mpsim could neither notice an edit to that code nor "
            "send it to workers. Use import statements instead."
        )
    return source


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
