"""Text for terminals, pages and spreadsheets. What comes from users stays text in each."""

import csv
import io
import json
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any, TextIO

# An underscore inside a word is no markup, and settings' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but the tab and the line feed
_FORMULA_STARTS = ("=", "+", "-", "@")


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text).strip()


def truncated(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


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


def csv_writer(out: TextIO) -> Any:
    """A writer of rows in UTF-8, since the locale's encoding may lack some of the user's text."""
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(encoding="utf-8")
    return csv.writer(out, lineterminator="\n")


def setting_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cell(value: object) -> object:
    return csv_cell(one_line(value)) if isinstance(value, str) else value


def aligned(rows: Sequence[Sequence[str]], labels: int | None = None) -> list[list[str]]:
    """The cells, padded to their column's width. Columns after the first `labels` are figures, and set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if labels is None or at < labels else str.rjust for at in range(len(widths))]
    return [[pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)] for row in rows]


def table(rows: Sequence[Sequence[str]]) -> str:
    return without_controls("\n".join("  ".join(row).rstrip() for row in aligned(rows)))


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes:02} min" if hours else f"{minutes} min"


def size(count: float) -> str:
    if count < 1e5:
        return f"{count / 1e3:.1f} kB"
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.{int(count < 1e7)}f} MB"


def command(*words: str | PurePath) -> str:
    """A command line in which each word stays one word, and no path reads as an option."""
    return shlex.join(f"./{w}" if isinstance(w, PurePath) and str(w).startswith("-") else str(w) for w in words)
