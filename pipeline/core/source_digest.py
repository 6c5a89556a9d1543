"""Which source files some code imports, and their digests, which ignore comments, docstrings and layout."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from .files import PACKAGE_ROOT, package_files, value_digest

_BY_NAME = {"import_module", "__import__"}
# With one of these, a file may run any code at all.
_DYNAMIC = {*_BY_NAME, "spec_from_file_location", "SourceFileLoader", "resolve_name", "run_module", "run_path"}
# Every import runs these two, but none of the API that they load on demand.
_FRONT_DOORS = {PACKAGE_ROOT / "__init__.py", PACKAGE_ROOT / "pipeline" / "__init__.py"}


@cache
def syntax_digest(source: bytes) -> str:
    return value_digest(_syntax(ast.parse(source)))


def file_digests(files: Iterable[Path]) -> list[tuple[str, str]]:
    """Each file's path from its top package, and its digest. For mpsim's files, that is the path in a checkout."""
    return sorted((_name(file), syntax_digest(file.read_bytes())) for file in files)


@cache
def package_digest() -> str:
    """The digest of all the installed code: two installations that share it behave alike."""
    return value_digest(file_digests(package_files()))


def _name(file: Path) -> str:
    top = [file, *packages_above(file)][-1]
    return file.relative_to(top if top == PACKAGE_ROOT else top.parent).as_posix()


def _syntax(node: object) -> object:
    """A tree without its empty fields. `ast.dump` and `ast.unparse` both differ between versions of Python."""
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.JoinedStr):
        node = _plain_f_string(node.values)
    if isinstance(node, ast.FormattedValue) and isinstance(node.format_spec, ast.Constant):  # as 3.13.0 has some
        node = ast.FormattedValue(node.value, node.conversion, ast.JoinedStr([node.format_spec]))
    if isinstance(node, ast.AST):
        fields = {name: _syntax(value) for name, value in ast.iter_fields(node) if value is not None}
        return [type(node).__name__, {name: value for name, value in fields.items() if value != []}]
    return ascii(node)


def _plain_f_string(parts: list[ast.expr]) -> ast.JoinedStr:
    """An f-string as Python 3.11 parses it: no text is empty or in pieces, and all has the first one's `u` prefix."""
    kind = getattr(parts[0], "kind", None) if parts else None
    joined: list[ast.expr] = []
    for is_text, run in groupby(parts, lambda part: isinstance(part, ast.Constant)):
        if not is_text:
            joined += run
        elif text := "".join(map(ast.literal_eval, run)):
            joined.append(ast.Constant(text, kind))
    return ast.JoinedStr(joined)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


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
    looked_up: set[str] = set()  # the absolute names, which mean the same in every file
    waiting = [start.resolve() for start in starts]
    while waiting:
        file = waiting.pop()
        if file in found:
            continue
        found.add(file)
        imports, above = imports_of(file.read_bytes(), eager=file in _FRONT_DOORS), packages_above(file)
        waiting += [each for name in imports.names - looked_up for each in module_files(name, file, packages)]
        looked_up |= {name for name in imports.names if not name.startswith(".")}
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
            case ast.Constant(str(text)) if all(map(str.isidentifier, text.partition(":")[0].split("."))):
                strings.add(text.partition(":")[0])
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
    if package in sys.stdlib_module_names:
        return True
    return package != "mpsim" and any({"site-packages", "dist-packages"} & set(root.parts) for root in locate(package))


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
