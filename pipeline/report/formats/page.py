"""A page as a list of blocks of plain text, which each format escapes in its own way."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
    """A warning that stands out from the text, and follows the tables below it into their own files."""

    text: str


@dataclass(frozen=True)
class Cell:
    """A figure of ours, and the ids of the trials that it was computed from."""

    text: str
    trials: Sequence[str] = ()

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Unplanned(Cell):
    """The place of a figure for which the study has no trial."""

    text: str = "missing"


@dataclass(frozen=True)
class Table:
    """Rows whose first `labels` columns are text, and the rest figures. Its title is the heading above it.

    `notes` say how to read it, and `sources` what it was made from. `name` is fit for a file, and unique on its page.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    notes: Sequence[str] = ()
    labels: int = 1
    name: str = ""
    sources: Sequence[str] = ()
    strong: int | None = None  # the number of a row in bold
    caption: str = ""  # for LaTeX, which numbers tables itself, if the title has a number

    def path(self, suffix: str) -> str:
        return f"tables/{self.name}.{suffix}"


@dataclass(frozen=True)
class Picture:
    """A figure. `svg` draws it, which is slow and so left until it is wanted. `narrow` draws a twin for phones."""

    name: str
    title: str
    svg: Callable[[], str]
    narrow: Callable[[], str] | None = None

    @property
    def path(self) -> str:
        return f"figures/{self.name}.svg"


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


@dataclass(frozen=True)
class TitledTable:
    """A table away from its page, with the title and the cautions that stood above it."""

    table: Table
    title: str
    cautions: Sequence[str]


def titled_tables(blocks: Iterable[Block]) -> Iterator[TitledTable]:
    title = ""
    cautions: list[str] = []
    for block in blocks:
        match block:
            case Heading():
                title, cautions = block.text, []
            case Caution():
                cautions = [*cautions, block.text]
            case Table(name=name) if name:
                yield TitledTable(block, title, cautions)
                cautions = []
