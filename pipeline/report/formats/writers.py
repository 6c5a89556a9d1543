"""A page as Markdown, as text for a terminal and as HTML, and a table as CSV."""

import base64
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from mpsim.pipeline.core.text import aligned, csv_text, markdown_text, one_line

from .page import Block, Caution, Cell, Gallery, Heading, Link, Paragraph, Table

_TERMINAL_WIDTH = 110


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def as_terminal_text(blocks: Iterable[Block]) -> str:
    """The blocks without figures and links, and without the headings that have nothing else under them."""
    texts: list[str] = []
    waiting: list[Heading] = []
    for block in blocks:
        if isinstance(block, Heading):
            waiting = [*(above for above in waiting if above.level < block.level), block]
        elif text := _terminal(block):
            texts += [*map(_terminal, waiting), text]
            waiting = []
    return "\n\n".join(texts)


def as_html(title: str, opening: Sequence[Block], body: Sequence[Block]) -> str:
    """One file that needs nothing else. Its contents stand between `opening` and `body`, or beside both."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # the other formats have no use for it

    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["text"] = lambda value: one_line(str(value))
    templates.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    sections = [(block, _anchor(block, at)) for at, block in enumerate(body, 1)]
    return templates.get_template("page.html").render(title=title, opening=opening, sections=sections)


def as_csv(table: Table, title: str, cautions: Sequence[str]) -> str:
    """The cells as they are shown. What stands around the table goes in a last column, so that the file is a grid."""
    notes = " ".join([f"{title}.", *cautions, *table.notes, *table.sources])
    rows = [
        [*map(str, row[: table.labels]), *map(_csv_figure, row[table.labels :]), "" if at else notes]
        for at, row in enumerate(table.rows)
    ]
    return csv_text([*table.header, "Notes"], rows)


def trials_csv(tables: Mapping[str, Table]) -> str:
    """A row for each cell that has trials behind it. `tables` are by their paths."""
    rows = (
        [path, number, " ".join(map(str, row[: table.labels])), column, _csv_figure(cell), " ".join(cell.trials)]
        for path, table in tables.items()
        for number, row in enumerate(table.rows, 1)
        for column, cell in zip(table.header, row, strict=True)
        if isinstance(cell, Cell) and cell.trials
    )
    return csv_text(["table", "row", "label", "column", "cell", "trial_ids"], rows)


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {markdown_text(text)}"
        case Paragraph(text):
            return _markdown_paragraph(text)
        case Caution(text):
            return f"> **{markdown_text(text)}**"
        case Gallery(pictures, caption):
            images = (f"![{markdown_text(picture.title)}]({picture.path('svg')})" for picture in pictures)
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
    marked = {at for row in table.rows for at, cell in enumerate(row) if _has_mark(cell)}
    rows = [
        [escape(str(cell)) + ("  " if at in marked and not _has_mark(cell) else "") for at, cell in enumerate(row)]
        for row in table.rows
    ]
    if table.strong is not None:
        rows[table.strong] = [cell and f"{bold}{cell}{bold}" for cell in rows[table.strong]]
    header, rule, *rows = aligned([list(map(escape, table.header)), ["---"] * len(table.header), *rows], table.labels)
    rule = ["-" * (len(cell) - 1) + ("-" if at < table.labels else ":") for at, cell in enumerate(rule)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _has_mark(cell: str | Cell) -> bool:
    return isinstance(cell, Cell) and bool(cell.mark)


def _anchor(block: Block, place: int) -> str:
    """A heading's id in HTML: readable in an address, and unique by its place."""
    return "-".join([*re.findall("[a-z0-9]+", block.text.lower()), str(place)]) if isinstance(block, Heading) else ""


def _csv_figure(cell: str | Cell) -> str | Decimal:
    """A signed figure that needs no apostrophe: a number if it is one, and else text that starts no formula."""
    text = str(cell)
    if re.fullmatch(r"[-+][0-9]+\.[0-9]+", text):
        return Decimal(text)
    return re.sub(r"^[-+](?=[0-9.]+ (±|to|\())", lambda sign: "−" if sign[0] == "-" else "", text)
