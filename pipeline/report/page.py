"""A page as a list of blocks of plain text, and how it is written for GitHub and for a terminal."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from mpsim.pipeline.core.text import markdown_text, one_line

_TERMINAL_WIDTH = 110


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True)
class Cell:
    """A figure of ours, and the ids of the trials that it was computed from."""

    text: str
    trials: Sequence[str] = ()

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Row:
    cells: Sequence[str | Cell]
    strong: bool = False


@dataclass(frozen=True)
class Table:
    """The first `labels` columns are text, and the rest are figures. Its title is the heading above it.

    `notes` say how to read it, and `sources` what it was made from. `name` is fit for a file, and unique on its page.
    """

    header: Sequence[str]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    labels: int = 1
    name: str = ""
    sources: Sequence[str] = ()

    def path(self, suffix: str) -> str:
        return f"tables/{self.name}.{suffix}"


@dataclass(frozen=True)
class Picture:
    """`svg` draws it, which is slow and so left until it is wanted. A wide one has a `narrow` twin for phones."""

    name: str
    title: str
    svg: Callable[[], str]
    narrow: Callable[[], str] | None = None

    @property
    def path(self) -> str:
        return f"figures/{self.name}.svg"


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]
    caption: str


@dataclass(frozen=True)
class Link:
    """`path` is made of safe names, so it needs no quoting."""

    path: str
    text: str


Block = Heading | Paragraph | Caution | Table | Gallery | Link


@dataclass(frozen=True)
class Exhibit:
    """A table away from its page, with the title and the cautions that stood above it."""

    table: Table
    title: str
    cautions: Sequence[str]


def exhibits(blocks: Iterable[Block]) -> Iterator[Exhibit]:
    title = ""
    cautions: list[str] = []
    for block in blocks:
        match block:
            case Heading():
                title, cautions = block.text, []
            case Caution():
                cautions = [*cautions, block.text]
            case Table(name=name) if name:
                yield Exhibit(block, title, cautions)
                cautions = []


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
    header, *rows = (
        [f"{bold}{cell}{bold}" if row.strong and cell else cell for cell in map(escape, map(str, row.cells))]
        for row in [Row(table.header), *table.rows]
    )
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width if at < table.labels else "-" * (width - 1) + ":" for at, width in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = (
            cell.ljust(widths[at]) if at < table.labels else cell.rjust(widths[at]) for at, cell in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))
