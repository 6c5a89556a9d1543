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
from mpsim.pipeline.core.source_digest import imports_of, is_library

_PREFIX = "mpsim_user_"


@dataclass(frozen=True, eq=False)
class UserFile:
    """`sources` holds the file at `path`, and the modules beside it that it imports, by their file names.

    `neighbours` is a digest of the folder's other modules, if the file computes what it imports.
    """

    path: Path
    sources: dict[str, bytes]
    neighbours: str = ""
    _package: str = field(default_factory=lambda: _PREFIX + uuid.uuid4().hex)

    @classmethod
    def read(cls, path: Path) -> Self:
        sources, waiting, dynamic = {}, [path := path.absolute()], False
        while waiting:
            if (file := waiting.pop()).name not in sources:
                sources[file.name] = file.read_bytes()
                try:
                    compile(sources[file.name], file, "exec")
                except (SyntaxError, ValueError) as error:
                    raise UserError(f"{file} is not valid Python:\n{_formatted(error, None)}") from error
                imports = imports_of(sources[file.name])
                beside = (file.with_name(f"{name}.py") for name in imports.names if name.isidentifier())
                waiting += [
                    each for each in beside if each.is_file() and each.stem != "mpsim" and not is_library(each.stem)
                ]
                dynamic |= imports.dynamic
        others = [file.read_bytes().hex() for file in sorted(path.parent.glob("*.py")) if dynamic]
        return cls(path, sources, value_digest(others) if dynamic else "")

    @property
    def other_imports(self) -> set[str]:
        """What the sources import, but for one another."""
        names = {name for source in self.sources.values() for name in imports_of(source).names}
        return {name for name in names if not name.startswith(".") and not self._carries(name.partition(".")[0])}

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
