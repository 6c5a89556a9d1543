"""A user's Python file as a module that runs from memory, so that it travels to workers and never goes stale."""

import builtins
import linecache
import sys
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.imports import imports_of, is_library, locate, module_files

_PREFIX = "mpsim_user_"


@dataclass(frozen=True, eq=False)
class UserFile:
    """A user's system file and the modules beside it that it imports, held in `sources` by their file names."""

    path: Path
    sources: dict[str, bytes]
    _package: str = field(default_factory=lambda: _PREFIX + uuid.uuid4().hex)

    @classmethod
    def read(cls, path: Path) -> Self:
        sources, waiting = {}, [path := path.absolute()]
        while waiting:
            if (file := waiting.pop()).name not in sources:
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
        if any(each.changes_path for each in imports) and (lost := [top for top in others.values() if not locate(top)]):
            raise UserError(
                f"{self.path} changes sys.path, and its module '{min(lost)}' can't be found once the file has run. "
                "mpsim could not notice an edit to it. Change the path at the top of the file."
            )
        return [file for name in others for file in module_files(name, self.path)]

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in self.sources.items():
            (folder / name).write_bytes(source)

    def module(self, name: str | None = None) -> ModuleType:
        """The file's module, or that of another of the `sources`. Each runs once in a process."""
        name = name or self.path.name
        if (key := f"{self._package}_{value_digest(name)}") not in sys.modules:
            sys.modules[key] = module = ModuleType(key)
            module.__file__ = place = str(self.path.with_name(name))
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            # Tracebacks then show the lines that ran, on a machine without the file too.
            linecache.cache[place] = 0, None, decode_source(self.sources[name]).splitlines(keepends=True), place
            try:
                exec(compile(self.sources[name], place, "exec"), vars(module))
            except BaseException:
                del sys.modules[key]
                raise
        return sys.modules[key]

    def _carries(self, module: str) -> bool:
        return f"{module}.py" in self.sources.keys() - {self.path.name}

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if not level and self._carries(name):
            return self.module(f"{name}.py")
        return builtins.__import__(name, globals, locals, fromlist, level)


def _checked_source(file: Path) -> bytes:
    try:
        compile(source := file.read_bytes(), file, "exec")
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{file} is not valid Python:\n{_formatted(error, None)}") from error
    if imports_of(source).dynamic:
        raise UserError(
            f"{file} loads code by a path or by a computed name. mpsim could neither notice an edit to that code nor "
            "send it to workers. Use import statements instead."
        )
    return source


def user_traceback(error: BaseException) -> str | None:
    """The error's traceback from where it enters a user's file. None if it enters none."""
    place = error.__traceback__
    while place and not str(place.tb_frame.f_globals.get("__name__")).startswith(_PREFIX):
        place = place.tb_next
    return _formatted(error, place) if place else None


def _formatted(error: BaseException, place: Any) -> str:
    trace = traceback.TracebackException(type(error), error, place)
    trace.stack[:] = [frame for frame in trace.stack if frame.filename != __file__]
    return "".join(trace.format()).rstrip()


@contextmanager
def blaming_user_code() -> Iterator[None]:
    """Turn an exception that came through a user's file into a UserError that shows their part of the traceback."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, UserError) and (trace := user_traceback(error)):
            raise UserError(f"Your system failed.\n{trace}") from error
        raise
