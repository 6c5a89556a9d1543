"""A page as Markdown for GitHub, and as the like in a terminal."""

import re
import textwrap
from collections.abc import Callable, Iterable

from mpsim.pipeline.core.text import aligned, markdown_text, one_line

from .page import Block, Caution, Gallery, Heading, Link, Paragraph, Table

_TERMINAL_WIDTH = 110


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def as_terminal_text(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_terminal, blocks)))


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {markdown_text(text)}"
        case Paragraph(text):
            return _markdown_paragraph(text)
        case Caution(text):
            return f"> **{markdown_text(text)}**"
        case Gallery(pictures, caption):
            images = (f"![{markdown_text(picture.title)}]({picture.path})" for picture in pictures)
            return "\n".join([*images, "", _markdown_paragraph(caption)])
        case Link(path, text):
            return f"[{path}]({path}): {markdown_text(text)}"
        case Table():
            notes = [_markdown_paragraph(note) for note in [*block.notes, *block.sources]]
            if block.name:
                notes.append(f"As [CSV]({block.path('csv')}) and [LaTeX]({block.path('tex')}).")
            return "\n".join([_grid(block, markdown_text, "**"), "", *(f"- {note}" for note in notes)]).rstrip()


def _markdown_paragraph(text: str) -> str:
    """At the start of a line, a dash, a plus or a number with its full stop would begin a list."""
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", markdown_text(text))


def _terminal(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {one_line(text)}"
        case Paragraph(text):
            return _wrapped(text)
        case Caution(text):
            return _wrapped(text, "! ")
        case Table():
            return "\n".join([_grid(block, one_line, ""), *(_wrapped(note, "- ") for note in block.notes)])
        case Gallery() | Link():
            return ""


def _wrapped(text: str, mark: str = "") -> str:
    return textwrap.fill(one_line(text), _TERMINAL_WIDTH, initial_indent=mark, subsequent_indent=" " * len(mark))


def _grid(table: Table, escape: Callable[[str], str], bold: str) -> str:
    """A Markdown table whose columns line up in the source too."""
    rows = [[escape(str(cell)) for cell in row] for row in table.rows]
    if table.strong is not None:
        rows[table.strong] = [cell and f"{bold}{cell}{bold}" for cell in rows[table.strong]]
    header, rule, *rows = aligned([list(map(escape, table.header)), ["---"] * len(table.header), *rows], table.labels)
    rule = ["-" * (len(cell) - 1) + ("-" if at < table.labels else ":") for at, cell in enumerate(rule)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
