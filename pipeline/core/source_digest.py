"""Which source files some code can reach, and digests of them that ignore comments, docstrings and layout."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from .files import value_digest
from .paths import PACKAGE_ROOT

PUBLIC_MODULES = [PACKAGE_ROOT / "systems.py", PACKAGE_ROOT / "nn.py"]  # what users' systems are written with
# With one of these, a file may import anything.
_DYNAMIC = {"import_module", "__import__", "spec_from_file_location", "resolve_name", "run_module", "run_path", "exec"}
# Every import runs these two, but none of the API that they load on demand.
_FRONT_DOORS = {PACKAGE_ROOT / "__init__.py", PACKAGE_ROOT / "pipeline" / "__init__.py"}


class Imports(NamedTuple):
    """`names` may be modules, and relative ones start with dots. `dynamic` tells that others may be computed."""

    names: frozenset[str]
    dynamic: bool


@cache
def syntax_digest(source: bytes) -> str:
    return value_digest(_syntax(ast.parse(source)))


def file_digests(files: Iterable[Path]) -> dict[str, str]:
    """The digest of each file, under its path from its top package. For mpsim's, that is the path in a checkout."""
    return {file.relative_to(_root_of(file)).as_posix(): syntax_digest(file.read_bytes()) for file in sorted(files)}


@cache
def package_digest() -> str:
    """The digest of all the installed code: two installations that share it behave alike."""
    return value_digest(file_digests(package_files()))


def package_files() -> list[Path]:
    folders = (PACKAGE_ROOT / "model", PACKAGE_ROOT / "pipeline")
    return [
        PACKAGE_ROOT / "__init__.py",
        *PUBLIC_MODULES,
        *(file for folder in folders for file in folder.rglob("*.py")),
    ]


def imported_files(*starts: Path, packages: Collection[str] = ()) -> set[Path]:
    """These files and all that they may import, in any style. Installed libraries are left out, but for `packages`."""
    found: set[Path] = set()
    waiting = [start.resolve() for start in starts]
    while waiting:
        if (file := waiting.pop()) in found:
            continue
        found.add(file)
        imports = imports_of(file.read_bytes(), eager=file in _FRONT_DOORS)
        waiting += [each for name in imports.names for each in module_files(name, file, packages)]
        waiting += [folder / "__init__.py" for folder in _packages_above(file)]
        if imports.dynamic:
            top = _packages_above(file)[-1:]
            own = [] if top == [PACKAGE_ROOT] else top[0].rglob("*.py") if top else [file]
            waiting += [*package_files(), *own]
    return found


@cache
def imports_of(source: bytes, *, eager: bool = False) -> Imports:
    """What a source imports, inside functions too unless `eager`. If it imports dynamically, each string may count."""
    names, strings, identifiers = set(), set(), set()
    for node in _running_nodes(ast.parse(source), eager):
        match node:
            case ast.Import(aliases):
                names |= {alias.name for alias in aliases}
            case ast.ImportFrom(module, aliases, level):
                origin = "." * level + (module or "")
                names |= {origin, *(origin + "." * bool(module) + alias.name for alias in aliases)}
            case ast.Name(identifier) | ast.Attribute(attr=identifier) | ast.alias(identifier):
                identifiers.add(identifier)
            case ast.Constant(str(text)) if (name := text.partition(":")[0]).replace(".", "_").isidentifier():
                strings.add(name)
    dynamic = not eager and not identifiers.isdisjoint(_DYNAMIC)
    return Imports(frozenset(names | strings if dynamic else names), dynamic)


def module_files(name: str, importer: Path, packages: Collection[str] = ()) -> list[Path]:
    """The source of a module, found without running it. None for a library, or a name that is no module."""
    parts = [part for part in name.split(".") if part]
    if level := len(name) - len(name.lstrip(".")):
        stems = [folder.joinpath(*parts) for folder in importer.parents[level - 1 : level]]
    else:
        roots = _locate(parts[0]) if parts[0] in packages or not is_library(parts[0]) else []
        stems = [root.joinpath(*parts[1:]) for root in roots]
    if parts[-1:] == ["*"]:  # a package's __all__ may name any of its modules
        return [file for stem in stems for file in stem.parent.glob("*.py")]
    forms = ([stem / "__init__.py", Path(f"{stem}.py")] for stem in stems)
    return [file.resolve() for both in forms for file in list(filter(Path.is_file, both))[:1]]


def is_library(package: str) -> bool:
    """Whether a top-level name is Python's own, or was installed and is not there to be edited."""
    installed = any({"site-packages", "dist-packages"} & set(root.parts) for root in _locate(package))
    return package in sys.stdlib_module_names or (installed and package != "mpsim")


def _locate(package: str) -> list[Path]:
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


def _packages_above(file: Path) -> list[Path]:
    """From the file's own package up to the top one."""
    folders = []
    for folder in file.parents:
        if not (folder / "__init__.py").is_file() or PACKAGE_ROOT in folders:
            break
        folders.append(folder)
    return folders


def _root_of(file: Path) -> Path:
    top = [file, *_packages_above(file)][-1]
    return top if top == PACKAGE_ROOT else top.parent


def _running_nodes(node: ast.AST, eager: bool) -> Iterator[ast.AST]:
    yield node
    only_for_types = isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
    for child in ast.iter_child_nodes(node):
        if not (only_for_types and child in getattr(node, "body", ())) and not (
            eager and isinstance(child, ast.FunctionDef)
        ):
            yield from _running_nodes(child, eager)


def _syntax(node: object) -> object:
    """A tree without its empty fields. `ast.dump` and `ast.unparse` both differ between versions of Python."""
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        fields = {name: _syntax(value) for name, value in ast.iter_fields(node) if value is not None}
        return [type(node).__name__, {name: value for name, value in fields.items() if value != []}]
    return ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
