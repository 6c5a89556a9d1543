"""A user's Python file as a module that runs from memory, so that it travels to workers and never goes stale."""

import builtins
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.source_digest import imported_files, imports_of, is_library, locate, module_files

from .local_modules import forget_if_edited, forget_if_moved

_PREFIX = "mpsim_user_"


@dataclass(frozen=True, eq=False)
class UserFile:
    """A user's system file and the modules beside it that it imports, held in `sources` by their file names."""

    path: Path
    sources: dict[str, bytes]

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
        for top in others.values():
            forget_if_moved(top)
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

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its modules, which a copy runs anew."""
        return type(self), (self.path, self.sources)

    def module(self, name: str | None = None) -> ModuleType:
        """The file's module, or that of another of the `sources`. Each runs once for this object."""
        name = name or self.path.name
        key = _PREFIX + value_digest(name)  # the same in every process, since a pickle names its classes by it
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
        """Those that have run, its own and the user's other ones, by their names in `sys.modules`."""
        return {}

    @cached_property
    def _checked_imports(self) -> set[tuple[str, ...]]:
        return set()

    def _run(self, name: str, key: str) -> None:
        sys.modules[key] = self._modules[key] = module = ModuleType(key)
        module.__file__ = place = str(self.path.with_name(name))
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        # Tracebacks then show the lines that ran, on a machine without the file too.
        linecache.cache[place] = 0, None, decode_source(self.sources[name]).splitlines(keepends=True), place
        try:
            exec(compile(self.sources[name], place, "exec"), vars(module))
        except BaseException:
            del self._modules[key]
            raise

    def _carries(self, module: str) -> bool:
        return f"{module}.py" in self.sources.keys() - {self.path.name}

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if not level and self._carries(name):
            return self.module(f"{name}.py")
        package, statement = name.partition(".")[0], (name, *(fromlist or ()))
        is_fixed = package in ("mpsim", "__main__") or package.startswith(_PREFIX)  # pickle imports these too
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
def blaming_user_code(errors: tuple[type[BaseException], ...] = (Exception, SystemExit)) -> Iterator[None]:
    """Turn an error that came through a user's file into a UserError that shows their part of the traceback.

    `sys.exit` is among the `errors`, since it could end a command as if it had succeeded.
    """
    try:
        yield
    except errors as error:
        if not isinstance(error, UserError) and (trace := user_traceback(error)):
            raise UserError(f"Your system failed.\n{trace}") from error
        raise
