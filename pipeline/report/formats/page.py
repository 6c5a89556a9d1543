"""A page as a list of blocks of plain text, which each format escapes in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    """A title. Level 1 is the page's."""

    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    """A run of plain text."""

    text: str


@dataclass(frozen=True)
class Caution:
    """A warning that stands out from the text, and follows the table below it into its own files."""

    text: str


@dataclass(frozen=True)
class Cell:
    """A figure that was measured here.

    Args:
        text: The figure as it is shown.
        trials: The ids of the trials that it was computed from.
        mark: One character after the figure, which the table's notes explain.
    """

    text: str
    trials: Sequence[str] = ()
    mark: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.mark}" if self.mark else self.text


@dataclass(frozen=True)
class Unplanned(Cell):
    """The place of a figure for which the study has no trial."""

    text: str = "missing"


Line = list[str | Cell]  # a row of a table


@dataclass(frozen=True)
class Table:
    """A table of text and figures. Its title is the heading above it.

    Args:
        header: The name of each column.
        rows: A string or a `Cell` for each column.
        notes: Sentences that say how to read it.
        labels: How many of the first columns are text. The rest are figures, and set to the right.
        name: That of its CSV and LaTeX files, unique on its page. A table without one gets no files.
        sources: Sentences that say what it was made from. `section` fills them in.
        strong: The number of a row in bold, from 0.
        caption: The title for LaTeX, which numbers tables itself, if the heading has a number.
        for_paper: Whether LaTeX has the notes after `caption`, and the sources only as comments.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    notes: Sequence[str] = ()
    labels: int = 1
    name: str = ""
    sources: Sequence[str] = ()
    strong: int | None = None
    caption: str = ""
    for_paper: bool = False

    def path(self, suffix: str) -> str:
        return f"tables/{self.name}.{suffix}"


@dataclass(frozen=True)
class Picture:
    """A figure, as the text of an SVG file and the bytes of a PDF file."""

    name: str
    title: str
    svg: str
    pdf: bytes

    def path(self, suffix: str) -> str:
        return f"figures/{self.name}.{suffix}"


@dataclass(frozen=True)
class Gallery:
    """Pictures side by side, with one caption."""

    pictures: Sequence[Picture]
    caption: str


@dataclass(frozen=True)
class Link:
    """A link to a file of the report. `path` is made of safe names, so it needs no quoting."""

    path: str
    text: str


Block = Heading | Paragraph | Caution | Table | Gallery | Link
