"""Read the YAML that users write: params.yaml, study files and the values of `--set`."""

import io
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent

from .decoding import TextFile
from .errors import UserError

MAX_VALUES = 12_000  # keys too, and with aliases written out; parsing so many takes a second
MAX_CHARACTERS = 500_000
MAX_DEPTH = 50
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels. Check the brackets, and the dots in keys"
# What word processors and web pages put in the place of YAML's spaces and hyphens.
_ODD_SPACE = "[\xa0\u2000-\u200b\u202f\u3000]"
_LOOKALIKE = re.compile(rf"(?:-|[^\s:]+:)?Â?{_ODD_SPACE}|[\u2010-\u2015\u2212\u2022]\s")
_RETYPE = "this has a no-break space, a dash or a bullet where YAML needs a plain space or a hyphen. Retype it"
_BACKSLASH = "in double quotes a backslash starts an escape. Put a Windows path in single quotes"
# The cause of a syntax error, by the look of its line.
_CAUSES = {
    r"^ *\t|:\t|-\t": "YAML allows no tab here. Use spaces",
    r"^```": "this is a code fence from Markdown. Delete the line",
    r'"[^"]*\\': _BACKSLASH,
    _ODD_SPACE: _RETYPE,
}


def read_yaml(path: Path) -> dict[str, Any]:
    text = io.StringIO()
    try:
        with path.open("rb") as stream:
            for _, line in TextFile(stream, str(path)):
                text.write(f"{line}\n")
                if text.tell() > MAX_CHARACTERS:
                    break
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    if text.getvalue().startswith("{\\rtf"):
        raise UserError(f"{path}: this is rich text (RTF). Save the file as plain text.")
    content = parse_yaml(text.getvalue(), str(path))
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of the form 'key: value'.")
    return content


def parse_yaml(text: str, where: str) -> Any:
    """YAML 1.2, as DVC reads it: `1e-4` is a number, and a repeated key is an error."""
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{where}: longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it, or split it.")
    return deepcopy(_parse(text, where))


def check_keys(settings: Any, where: str) -> None:
    """Refuse a layer of settings that gives one key both dotted and nested, or that is nested too deeply."""
    given: dict[tuple[str | int, ...], Any] = {}
    for path, value in _walk(settings, (), where):
        if path in given and not (isinstance(value, Mapping) and isinstance(given[path], Mapping)):
            raise UserError(
                f"{where}: {'.'.join(map(str, path))} is given both dotted and nested, as {given[path]!r:.40} and "
                f"as {value!r:.40}. Remove one."
            )
        given[path] = value


def _walk(value: Any, path: tuple[str | int, ...], where: str) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Every value with its path: the keys, split at their dots, and the places in lists."""
    if len(path) > MAX_DEPTH:
        raise UserError(f"{where}: {path[0]}: {_TOO_DEEP}.")
    yield path, value
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _walk(inner, (*path, *str(key).split(".")), where)
    elif isinstance(value, list | tuple):
        for place, item in enumerate(value, 1):
            yield from _walk(item, (*path, place), where)


@lru_cache(maxsize=64)  # a command reads params.yaml many times
def _parse(text: str, where: str) -> Any:
    loader: Any = YAML(typ="safe", pure=True)  # its annotations allow no other composer
    loader.Composer = _BoundedComposer
    try:
        content = loader.load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark
        line = text[mark.index - mark.column :].partition("\n")[0]
        causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, line))
        problem = error.problem if isinstance(error, _Refusal) else f"not valid YAML: {next(causes, error.problem)}"
        raise UserError(f"{where}, line {mark.line + 1}: {problem:.200}.") from None
    except Exception as error:  # on odd dates, keys and characters, the library raises errors of any type
        problem = " ".join(str(error).split())
        raise UserError(f"{where}: not valid YAML: {problem:.120}. If a value is text, put it in quotes.") from None
    check_keys(content, where)
    return content


class _Refusal(MarkedYAMLError):
    """Valid YAML that mpsim does not take."""

    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


class _BoundedComposer(Composer):
    """Stops at the limits of size and depth, counting each alias as all that it stands for."""

    def __init__(self, loader: YAML) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # YAML allows them
        self._depth = self._values = self._characters = 0
        self._sizes: dict[Any, tuple[int, int]] = {}  # the values and characters of each finished node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, values_before, characters_before = self.parser.peek_event(), self._values, self._characters
        text = event.value if isinstance(event, ScalarEvent) else ""
        if "\0" in text:
            raise _Refusal(event, _BACKSLASH)
        if _LOOKALIKE.match(text) and not event.style:
            raise _Refusal(event, _RETYPE)
        if self._depth >= MAX_DEPTH:
            raise _Refusal(event, _TOO_DEEP)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias inside its own value has no size yet, and no end.
        values, characters = self._sizes.get(node, (MAX_VALUES, 0)) if isinstance(event, AliasEvent) else (1, len(text))
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} keys and values, or {MAX_CHARACTERS:,} characters"
            raise _Refusal(event, f"with aliases written out, the file is past the limit of {limits}. Use fewer")
        self._sizes[node] = self._values - values_before, self._characters - characters_before
        return node
