"""Find the top of the table: any title, then any header."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from .classes import category_like
from .columns import label_like
from .labels import is_label, is_missing_mark
from .log import ReadLog, excerpt
from .names import (
    candidate_label,
    could_be_name,
    names_anchor,
    names_candidates,
    names_identifier,
    names_label,
    names_text,
    sentence_columns,
)
from .options import ReadOptions
from .rows import RawRow
from .spelling import class_key

_MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class FirstRows:
    """The first rows of a file, divided into titles, header and data."""

    titles: list[RawRow]
    header: RawRow | None
    body: list[RawRow]


def find_top(head: list[RawRow], options: ReadOptions, log: ReadLog) -> FirstRows:
    """Divide the first rows, none of them blank."""
    if options.header is False:
        return FirstRows([], None, head)
    header = _row_with_given_names(head, options) or _row_with_remembered_names(head, options) or named_header(head)
    if header and not any(_is_pair(row, header) for row in head[: head.index(header)]):
        start = head.index(header)
        return FirstRows(head[:start], header, head[start + 1 :])

    width = Counter(len(row.filled) for row in reversed(head)).most_common(1)[0][0]
    start = next((at for at, row in enumerate(head[:_MAX_TITLE_ROWS]) if _could_start_table(row, width)), 0)
    first, *rest = head[start:]
    if options.header or _is_header(first, rest, options, log):
        if not options.header:
            log.remark(f"took {log.unit} {first.line} for a header; if it is a pair, pass --no-header")
        return FirstRows(head[:start], first, rest)
    # With no header below it, only a lone cell is safely a title: anything more may be a damaged pair.
    titles = [row for row in head[:start] if len(row.filled) == 1 and (width > 2 or len(row.cells) == 1)]
    return FirstRows(titles, None, head[start:]) if len(titles) == start else FirstRows([], None, head)


def named_header(head: list[RawRow]) -> RawRow | None:
    """The first row that has well-known names for the two sentences, or for a triplet's."""
    for row in head[:_MAX_TITLE_ROWS]:
        names = [cell or "" for cell in row.cells]
        if _names_candidates(names):
            return row
        if sentence_columns(names, known_only=True):
            labelled = any(is_label(name) and name.casefold() != "y" and not names_label(name) for name in names)
            if not labelled or any(map(names_label, names)):
                return row
    return None


def _names_candidates(names: list[str]) -> bool:
    """A lone `negative` may be a pair's label, so it takes `positive` or a name such as `anchor` too."""
    labels = set(map(candidate_label, names)) - {None}
    has_anchor = any(names_anchor(name) or name == "sent0" for name in names)
    has_lists = any(names_candidates(name) and " " not in name for name in names)
    return all(map(could_be_name, names)) and (len(labels) == 2 or (has_anchor and (bool(labels) or has_lists)))


def _row_with_given_names(head: list[RawRow], options: ReadOptions) -> RawRow | None:
    wanted = {name.casefold() for name in options.columns.values() if name and not name.isdecimal()}
    return next((row for row in head[:_MAX_TITLE_ROWS] if wanted & {cell.casefold() for cell in row.filled}), None)


def _row_with_remembered_names(head: list[RawRow], options: ReadOptions) -> RawRow | None:
    couples = [{each.a_column, each.b_column} for each in options.remembered]
    return next((row for row in head[:_MAX_TITLE_ROWS] if any(names <= set(row.filled) for names in couples)), None)


def _is_pair(row: RawRow, header: RawRow) -> bool:
    """Whether a row above the header is data, which would make the header a mere coincidence."""
    complete = len(row.filled) >= len(header.filled) and (len(header.filled) == 2 or any(map(is_label, row.filled)))
    return complete and not all(map(could_be_name, row.filled))


def _could_start_table(row: RawRow, width: int) -> bool:
    """A title fills fewer cells than the rows do. So may a header, by leaving its column of ids unnamed."""
    return len(row.filled) >= width or (len(row.filled) > 1 and (len(row.filled) > 2 or row.width >= width))


def _is_header(first: RawRow, rest: list[RawRow], options: ReadOptions, log: ReadLog) -> bool:
    """Judge a first row whose names, if they are names, are not known ones."""
    if len(first.filled) > 1 and first.filled == [str(number) for number in range(len(first.filled))]:
        return True  # as pandas writes columns that have no names
    if not rest or not all(map(could_be_name, first.filled)):
        return False
    columns = {at: [row.text(at) for row in rest] for at in range(len(first.cells))}
    above_labels = {
        first.text(at): cells
        for at, cells in columns.items()
        if first.text(at) and label_like(cells, options.likely_positive)
    }
    if above_labels:
        return not any(_is_value(cell, below) for cell, below in above_labels.items())
    if (texts := sum(map(names_text, first.filled))) >= 2 or (texts and any(map(names_identifier, first.filled))):
        return True
    classes = {first.text(at): cells for at, cells in columns.items() if first.text(at) and category_like(cells)}
    has_class = any(class_key(top) in map(class_key, set(cells)) for top, cells in classes.items())
    if not has_class and any(_names_classes(top, cells, first, rest) for top, cells in classes.items()):
        return True
    longest = [max(len(cell.split()) for cell in row.filled or [""]) for row in rest]
    if len(first.filled) < 2 or any(" " in cell for cell in first.filled) or min(longest) < 2 or median(longest) < 3:
        return False
    if not sentence_columns(first.filled, known_only=False) and not any(map(names_label, first.filled)):
        if has_class:
            return False
        cells = ", ".join(map(excerpt, first.filled[:4]))
        log.refuse(
            f"{cells} could be a header or a pair. Say which with --header or --no-header.", first.line, option="header"
        )
    return True


def _names_classes(top: str, below: list[str], first: RawRow, rest: list[RawRow]) -> bool:
    """Whether a cell that is none of the classes below it is their column's name, and not a rare class or an id."""
    longest = [max(map(len, row.filled), default=0) for row in (first, *rest)]
    stands_out = len(below) >= 10 * len(set(below)) or 2 * longest[0] <= median(longest[1:])
    return names_label(top) or (stands_out and not any(map(str.isdigit, top)))


def _is_value(cell: str, below: list[str]) -> bool:
    """Whether the cell atop a column of labels is one of them, perhaps a mistyped one, and not their name."""
    return cell in below or is_missing_mark(cell) or cell[0].isdigit() or (is_label(cell) and not names_label(cell))
