"""Digests of mpsim's own code that ignore comments, docstrings and layout."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from .files import value_digest
from .workspace import PACKAGE_ROOT


def source_digest(files: Iterable[Path], root: Path = PACKAGE_ROOT) -> str:
    return value_digest({file.relative_to(root).as_posix(): _bare_source(file) for file in files})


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


def _bare_source(file: Path) -> str:
    return ast.unparse(_WithoutDocstrings().visit(ast.parse(file.read_bytes())))


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
