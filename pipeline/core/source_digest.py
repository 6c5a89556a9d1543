"""Digests of mpsim's own code that ignore comments, docstrings and layout."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from .files import value_digest
from .paths import PACKAGE_ROOT


def source_digest(files: Iterable[Path], root: Path = PACKAGE_ROOT) -> str:
    return value_digest({file.relative_to(root).as_posix(): _syntax(ast.parse(file.read_bytes())) for file in files})


@cache
def package_digest() -> str:
    """The digest of all the installed code: two installations that share it behave alike."""
    return source_digest(file for folder in ("model", "pipeline") for file in (PACKAGE_ROOT / folder).rglob("*.py"))


def imported_files(*starts: Path) -> set[Path]:
    """These files and all that they reach by relative imports, inside functions too."""
    found: set[Path] = set()
    waiting = list(starts)
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting.extend(_direct_imports(file))
    return found


def _direct_imports(file: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            origin = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                yield from _module_file(origin / name.name) or _module_file(origin)


def _module_file(module: Path) -> list[Path]:
    return [file for file in (module.with_suffix(".py"), module / "__init__.py") if file.is_file()]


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
