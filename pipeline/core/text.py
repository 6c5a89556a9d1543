"""Text that stays text: names come from users, and end up in pages, spreadsheets and terminals."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Sequence

# An underscore inside a word is no markup, and settings' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but the tab and the line feed
_FORMULA_STARTS = ("=", "+", "-", "@")


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text).strip()


def without_controls(text: str) -> str:
    """With a space for each character, such as ESC, that a terminal would obey and not show."""
    return _CONTROLS.sub(" ", text)


def printable(text: str) -> str:
    """For standard output: not every terminal has ρ and ±."""
    encoding = sys.stdout.encoding or "utf-8"
    return without_controls(text).encode(encoding, "replace").decode(encoding)


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def csv_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in [header, *rows])
    return file.getvalue()


def setting_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cell(value: object) -> object:
    return csv_cell(one_line(value)) if isinstance(value, str) else value
