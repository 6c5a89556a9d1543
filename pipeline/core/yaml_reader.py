"""Read the YAML that users write: params.yaml, study files and the values of `--set`."""

import io
import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent, ScalarEvent
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from .decoding import TextFile
from .errors import UserError

logger = logging.getLogger(__name__)

MAX_VALUES = 12_000  # keys too, and with aliases written out; parsing so many takes a second
MAX_CHARACTERS = 500_000
MAX_DEPTH = 50
_MAX_DIGITS = 100
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels. Check the brackets, and the dots in keys"

_ODD_SPACE = "[\xa0\xad\u2000-\u200b\u202f\u2060\u3000\ufeff]"
_DASH = "[\u2010-\u2015\u2212\u2022]"
_CURLY = "[\u2018-\u201f]"
_RETYPE = {_ODD_SPACE: "a plain space, or delete it", _DASH: "a hyphen", _CURLY: "a straight quote"}
# What word processors and web pages put in the place of YAML's marks: in the layout of a line, and in a value.
# A no-break space comes after Â where its file was taken for Windows-1252.
_IN_LAYOUT = re.compile(rf"(?:-|[^\s:]+:)?Â?({_ODD_SPACE})|({_DASH})(?:\s|$)")
_IN_VALUE = re.compile(
    rf"(?:^|[ \n:])({_ODD_SPACE})|({_ODD_SPACE})(?:[ #]|$)"
    rf"|^({_CURLY})(?:(?!{_CURLY}).)*{_CURLY}?$|^(?:[\d.]+[eE])?({_DASH})[\d.]+$"
)
# The cause of a syntax error, by the look of its line.
_CAUSES = {
    r"^ *\t|:\t|-\t": "YAML allows no tab here. Use spaces",
    r"^```": "this is a code fence from Markdown. Delete the line",
    r'"[^"]*\\': "in double quotes a backslash starts an escape. Put a Windows path in single quotes",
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
    if not isinstance(content := parse_yaml(text.getvalue(), str(path)), dict):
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


@lru_cache(maxsize=64)  # a command reads params.yaml many times, and should warn once
def _parse(text: str, where: str) -> Any:
    loader = _Loader(text, where)
    try:
        content = loader.load(text)
    except UserError:
        raise
    except ReaderError as error:
        problem = f"holds the control character U+{error.character:04X}. Delete it"
        raise loader.refusal(error.position, problem) from None
    except MarkedYAMLError as error:
        start = error.problem_mark.index - error.problem_mark.column
        line = text[start:].partition("\n")[0]
        cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, line)), f"{error.problem:.200}")
        raise loader.refusal(start, f"not valid YAML: {cause}") from None
    except Exception as error:  # on odd keys, escapes and directives, the library raises errors of any type
        raise UserError(f"{where}: not valid YAML: {error!r:.200}. Check its keys and its escapes.") from None
    check_keys(content, where)
    return content


class _Loader(YAML):
    """ruamel's safe loader, with a check added to each of its three steps."""

    def __init__(self, text: str, where: str) -> None:
        super().__init__(typ="safe", pure=True)
        self.Scanner = _TypographyScanner
        self.Composer = _BoundedComposer  # type: ignore[assignment]
        self.Constructor = _ValueConstructor
        self.text, self._where = text, where

    def place(self, index: int) -> str:
        line = self.text.count("\n", 0, index) + 1
        return f"{self._where}, line {line}"

    def refusal(self, index: int, problem: str) -> UserError:
        return UserError(f"{self.place(index)}: {problem}.")


class _TypographyScanner(Scanner):
    """Names no-break spaces, dashes and curly quotes, which look like YAML's own marks but are just text."""

    def fetch_plain(self) -> None:
        starts_entry = self.allow_simple_key
        super().fetch_plain()
        start, end = self.tokens[-1].start_mark.index, self.tokens[-1].end_mark.index
        if (written := self.loader.text[start:end]).isascii():
            return
        in_layout = starts_entry and _IN_LAYOUT.match(written)
        if found := in_layout or _IN_VALUE.search(written):
            index = start + found.start(found.lastindex or 0)
            character = self.loader.text[index]
            plain = next(plain for kind, plain in _RETYPE.items() if re.match(kind, character))
            name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
            problem = f"YAML takes the {name} for part of the text. Retype it as {plain}"
            if in_layout:
                raise self.loader.refusal(index, problem)
            logger.warning(f"{self.loader.place(index)}: {problem}.")


class _BoundedComposer(Composer):
    """Stops at the limits, counting each alias as all that it stands for."""

    def __init__(self, loader: _Loader) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # YAML allows them
        self._values = self._characters = 0
        self._sizes: dict[Any, tuple[int, int]] = {}  # of the finished nodes
        self._keys: list[Any] = []  # from the top to the current node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, values, characters = self.parser.peek_event(), self._values, self._characters
        self._keys.append(getattr(index, "value", None))
        if len(self._keys) > MAX_DEPTH:
            raise self._refusal(event, _TOO_DEEP)
        node = super().compose_node(parent, index)
        if not isinstance(event, AliasEvent):
            self._add(event, 1, len(event.value) if isinstance(event, ScalarEvent) else 0)
            self._sizes[node] = self._values - values, self._characters - characters
        elif node in self._sizes:
            self._add(event, *self._sizes[node])
        else:
            raise self._refusal(event, f"the alias *{event.anchor} is inside the value that it stands for. Remove it")
        self._keys.pop()
        return node

    def _add(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} keys and values" if self._values > MAX_VALUES else f"{MAX_CHARACTERS:,} characters"
            subject = "the aliases expand" if isinstance(event, AliasEvent) else "the file goes"
            raise self._refusal(event, f"{subject} past the limit of {limit}. Use fewer")

    def _refusal(self, event: Any, problem: str) -> UserError:
        section = "".join(f"{key:.40}: " for key in self._keys[1:2] if isinstance(key, str))
        refusal: UserError = self.loader.refusal(event.start_mark.index, section + problem)
        return refusal


class _ValueConstructor(SafeConstructor):
    """Refuses a value that only looks like a date or a number, or that no file's name could hold."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if not isinstance(node.value, str):
            return super().construct_object(node, deep)
        kind = str(node.tag).rpartition(":")[2].replace("timestamp", "date")
        if kind == "int" and len(node.value) > _MAX_DIGITS:
            problem = f"is past the limit of {_MAX_DIGITS} digits. If it is text, put it in quotes"
        elif "\0" in node.value:
            problem = "holds the escape \\0. Put a Windows path in single quotes"
        else:
            try:
                return super().construct_object(node, deep)
            except (LookupError, OverflowError, ValueError):
                problem = f"is not a valid {kind}. Mend it or, if it is text, put it in quotes"
        raise self.loader.refusal(node.start_mark.index, f"{node.value[:40]!r} {problem}")
