"""Which source files some code can reach by its imports, found without running it."""

import ast
import sys
from collections.abc import Collection, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from .paths import PACKAGE_ROOT, package_files

_BY_NAME = {"import_module", "__import__"}
# With one of these, a file may run any code at all.
_DYNAMIC = {*_BY_NAME, "spec_from_file_location", "SourceFileLoader", "resolve_name", "run_module", "run_path"}
# Every import runs these two, but none of the API that they load on demand.
_FRONT_DOORS = {PACKAGE_ROOT / "__init__.py", PACKAGE_ROOT / "pipeline" / "__init__.py"}


class Imports(NamedTuple):
    """The modules that one source file may import. Relative `names` start with dots.

    `dynamic` tells that it loads code by a computed name or by a path; each of its strings then counts as a name.
    """

    names: frozenset[str]
    dynamic: bool
    changes_path: bool  # whether it mentions sys.path


def imported_files(*starts: Path, packages: Collection[str] = ()) -> set[Path]:
    """These files and all that they may import, in any style. Installed libraries are left out, but for `packages`."""
    found: set[Path] = set()
    waiting = [start.resolve() for start in starts]
    while waiting:
        if (file := waiting.pop()) in found:
            continue
        found.add(file)
        imports, above = imports_of(file.read_bytes(), eager=file in _FRONT_DOORS), packages_above(file)
        waiting += [each for name in imports.names for each in module_files(name, file, packages)]
        waiting += [folder / "__init__.py" for folder in above]
        if imports.dynamic or imports.changes_path:
            waiting += package_files()
            if PACKAGE_ROOT not in above:
                waiting += above[-1].rglob("*.py") if above else file.parent.glob("*.py")
    return found


def package_module_files(modules: Collection[str]) -> set[Path]:
    """The files of these installed modules and of all that they may import, other libraries aside."""
    packages = {module.partition(".")[0] for module in modules}
    starts = [file for name in modules for file in module_files(name, PACKAGE_ROOT, packages)]
    return imported_files(*starts, packages=packages)


@cache
def imports_of(source: bytes, *, eager: bool = False) -> Imports:
    """What a source imports, inside functions too unless `eager`."""
    names, strings, plain, dynamic, changes_path = set(), set(), set(), False, False
    for node in _running_nodes(ast.parse(source), eager):
        match node:
            case ast.Import(aliases):
                names |= {alias.name for alias in aliases}
            case ast.ImportFrom(module, aliases, level):
                origin = "." * level + (module or "")
                names |= {origin, *(origin + "." * bool(module) + alias.name for alias in aliases)}
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called) as function, [ast.Constant(str(name))], []) if (
                called in _BY_NAME and name[:1].isidentifier()
            ):
                names.add(name)
                plain.add(function)
            case ast.Attribute(ast.Name("sys"), "path"):
                changes_path = True
            case ast.Name("exec"):
                dynamic = True
            case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name, str()):
                dynamic |= name in _DYNAMIC and node not in plain
            case ast.Constant(str(text)) if all(map(str.isidentifier, (name := text.partition(":")[0]).split("."))):
                strings.add(name)
    return Imports(frozenset(names | strings if dynamic else names), dynamic, changes_path)


def module_files(name: str, importer: Path, packages: Collection[str] = ()) -> list[Path]:
    """The source of a module. None for a library, or for a name that is no module."""
    parts = [part for part in name.split(".") if part]
    if level := len(name) - len(name.lstrip(".")):
        stems = [folder.joinpath(*parts) for folder in importer.parents[level - 1 : level]]
    else:
        roots = locate(parts[0]) if parts[0] in packages or not is_library(parts[0]) else []
        stems = [root.joinpath(*parts[1:]) for root in roots]
    if parts[-1:] == ["*"]:  # a package's __all__ may name any of its modules
        return [file for stem in stems if stem.parent != PACKAGE_ROOT for file in stem.parent.glob("*.py")]
    return [file.resolve() for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()]


def is_library(package: str) -> bool:
    """Whether a top-level name is Python's own, or was installed and is not there to be edited."""
    installed = any({"site-packages", "dist-packages"} & set(root.parts) for root in locate(package))
    return package in sys.stdlib_module_names or (installed and package != "mpsim")


def locate(package: str) -> list[Path]:
    """The folders of a top-level package, or a module's file without its suffix."""
    if package == "mpsim":
        return [PACKAGE_ROOT]
    try:
        spec = find_spec(package)
    except ValueError:  # a module that was made at run time, such as a notebook's __main__
        return []
    if spec and spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    return [Path(spec.origin).with_suffix("")] if spec and spec.origin else []


def packages_above(file: Path) -> list[Path]:
    """The folders from a file's own package up to the top one."""
    folders: list[Path] = []
    for folder in file.parents:
        if not (folder / "__init__.py").is_file() or PACKAGE_ROOT in folders:
            break
        folders.append(folder)
    return folders


def _running_nodes(node: ast.AST, eager: bool) -> Iterator[ast.AST]:
    """A tree's nodes, without those that only a type checker reads and, if `eager`, without functions."""
    yield node
    for_types = node.body if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING" else []
    for child in ast.iter_child_nodes(node):
        if child not in for_types and not (eager and isinstance(child, ast.FunctionDef)):
            yield from _running_nodes(child, eager)
