"""Digests of source code that ignore comments, docstrings and layout."""

import ast
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from pathlib import Path

from .files import value_digest
from .imports import packages_above
from .paths import PACKAGE_ROOT, package_files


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
