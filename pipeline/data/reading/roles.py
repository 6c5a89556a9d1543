"""Which columns hold the two sentences, the label and the group: by options, a model's training, names or content."""

import re
from collections.abc import Callable, Sequence
from typing import NoReturn

from . import clues
from .columns import Column, Columns, joined
from .options import Remembered
from .table import MISSING, NOT_TEXT, BadCell, excerpt

_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*")
_TALLY = re.compile(rf"{clues.VOTES.pattern}|[0-9.,]+ ?(%|/ ?(100|[0-9]{{1,2}}))")  # (4, 1), 80% or 4/5
_ID = re.compile(r"(?=.*[0-9])[!-~]+")
_SEPARATORS = ("\n", "\t", "\\n")  # of two sentences in one cell

Roles = dict[str, Column]  # by the options that choose them, such as `a_column`


def stored_name(column: Column, columns: Columns) -> str:
    """What a model remembers a column by. Without a header, that is its place in a table of this width."""
    return column.name if columns.names else f"column {column.index + 1} of {len(columns.all)}"


def remembered_roles(columns: Columns, given: Roles, wanted: Sequence[str]) -> Roles:
    """The columns that the models learnt from, for those of the `wanted` options that are not `given`."""
    roles: Roles = {}
    for remembered in columns.table.options.remembered:
        for option, column in _roles_of(remembered, columns, given).items():
            if option in wanted and option not in given and roles.setdefault(option, column) is not column:
                columns.log.refuse(
                    f"the models learnt from different columns: {roles[option]} and {column}. "
                    f"Choose with --{option.replace('_', '-')}."
                )
    return roles


def _roles_of(remembered: Remembered, columns: Columns, given: Roles) -> Roles:
    a, b, label, group = (_stored_as(name, columns) if name is not None else None for name in remembered[:4])
    if not (a and b):
        a = b = None
    elif given.get("a_column") is b or given.get("b_column") is a:
        a, b = b, a
    if label in given.values():
        label = None
    roles = {"a_column": a, "b_column": b, "label_column": label, "group_column": group}
    return {option: column for option, column in roles.items() if column}


def _stored_as(name: str, columns: Columns) -> Column | None:
    found = [column for column in columns.all if stored_name(column, columns) == name]
    if not found and clues.words(name):
        found = [column for column in columns.all if clues.words(column.name) == clues.words(name)]
    # A key of an object makes a column of bad cells where the objects lack it.
    found = [column for column in found if "." not in name or column.cells]
    return found[0] if len(found) == 1 else None


def split_pair(cell: str, separator: str) -> list[str]:
    return [part.strip() for part in cell.split(separator) if part.strip()]


def separator_in(column: Column) -> str | None:
    """What stands between two sentences in most cells of a column, as SemRel and STR-2022 ship them."""
    counts = {mark: sum(len(split_pair(cell, mark)) == 2 for cell in column.cells) for mark in _SEPARATORS}
    return next((mark for mark, count in counts.items() if count > len(column.cells) / 2), None)


def find_sentences(columns: Columns, roles: Roles, usual: Sequence[Column]) -> tuple[Column, Column]:
    """The columns of the two sentences. `usual` holds them where the format has a place for them."""
    a, b = roles.get("a_column"), roles.get("b_column")
    if not (a and b):
        guess = usual or _by_name(columns, roles) or _in_one_cell(columns) or _by_content(columns, roles)
        if (a or b) not in (None, *guess):
            columns.log.refuse("give both --a-column and --b-column.")
        first, second = guess
        a, b = (second, first) if a is second or b is first else (first, second)
    if a is b and not separator_in(a):
        columns.log.refuse(f"both sentences are in {a}. Check --a-column and --b-column.")
    return a, b


def _by_name(columns: Columns, roles: Roles) -> Sequence[Column]:
    group = roles.get("group_column")  # a column of ids may well be called `query`
    names = ["" if column is group and _has_other_role(column, roles) else column.name for column in columns.all]

    def pairs(known_only: bool) -> list[tuple[Column, Column]]:
        return [(columns.all[a], columns.all[b]) for a, b in clues.sentence_columns(names, known_only=known_only)]

    known = pairs(known_only=True)
    found = [(a, b) for a, b in known or pairs(known_only=False) if a.is_text and b.is_text]
    prose = [column for column in columns.all if column.is_prose]
    if len(prose) >= 2 and not (known and found):
        found = [(a, b) for a, b in found if a.is_prose and b.is_prose]
    elif not found and len(known) == 1:
        found = known  # sentences such as 007
    elif len(prose) >= 2 and not any(a.is_prose or b.is_prose for a, b in found):
        found.append((prose[0], prose[1]))  # `source` and `target` may be two languages
    if len(found) > 1:
        _refuse_sentences([column for column in columns.all if any(column in pair for pair in found)], columns)
    return found[0] if found else ()


def _in_one_cell(columns: Columns) -> Sequence[Column]:
    prose = [column for column in columns.all if column.is_prose]
    return prose * 2 if len(prose) == 1 and separator_in(prose[0]) else ()


def _by_content(columns: Columns, roles: Roles) -> Sequence[Column]:
    texts = columns.texts
    if len(texts) > 2:
        texts = [column for column in texts if not _has_other_role(column, roles)]
    if any(isinstance(cell, BadCell) and cell.content is not None for cell in columns.body[0].cells):
        # The second sentences may be in a list, and a prompt must not stand in for them.
        texts = [column for column in texts if not columns.is_repetitive(column)]
    found = texts if len(texts) <= 2 else [column for column in texts if column.is_prose]
    if len(found) != 2:  # the names of classes look like prose in some scripts, and like pairs of single words
        rivals = found if len(found) > 2 else texts
        found = [column for column in rivals if column is roles.get("group_column") or not column.is_category]
        if len(found) != 2:
            _refuse_sentences(rivals, columns)
    if columns.names or len(texts) > 2:
        columns.log.remark(f"took {joined(found, 'and')} for the sentences")
    return found


def _has_other_role(column: Column, roles: Roles) -> bool:
    """Whether the options make these the labels, or the ids of groups. Groups may also be named by a sentence."""
    if column is roles.get("label_column"):
        return column.is_category or not column.is_prose
    return column is roles.get("group_column") and all(map(_ID.fullmatch, column.cells))


def _refuse_sentences(texts: list[Column], columns: Columns) -> NoReturn:
    if len(texts) > 2:
        columns.log.refuse(
            f"{joined(texts, 'and')} all hold text. Choose two with --a-column and --b-column. "
            "If these are triplets, call them anchor, positive and negative in a header."
        )
    first = columns.body[0]
    for column in columns.all:
        if first.cell(column.index) not in (MISSING, NOT_TEXT):
            column.read(first)  # a list or an object may hold the sentences, and is then the better thing to name
    columns.log.refuse(
        f"expected two columns of sentences, but found {len(texts)} in {excerpt(' | '.join(first.filled), 80)}. "
        "Separate them with tabs or commas, or say how with --delimiter, --a-column and --b-column. "
        "For one text in each row, with the id of its cluster, pass --cluster-column.",
        first.line,
    )


def find_label(columns: Columns, a: Column, b: Column, group: Column | None) -> Column | None:
    """The one column with the best claim to hold the labels, if any has a claim."""
    others = [column for column in columns.all if column not in (a, b, group)]
    first_sentence = a if a.index < b.index else b
    wants_classes = False if group else columns.table.options.wants_classes
    found = next(filter(None, _claims(others, columns, first_sentence, wants_classes)), [])
    is_named = any(clues.names_label(column.name) for column in found)
    # Before the sentences, a whole number may be a topic's id.
    if not is_named and all(
        column.index < first_sentence.index and "".join(column.cells).isdigit() for column in found
    ):
        found = found + [column for column in others if _holds(_TALLY if found else clues.VOTES, column)]
    if len(found) > 1:
        examples = " or ".join(excerpt(columns.body[0].text(column.index)) for column in found[:8])
        columns.log.refuse(f"the label could be {joined(found, 'or')}, as in {examples}. Choose with --label-column.")
    if found and not is_named and (columns.names or len(others) > 1 or found[0].index < first_sentence.index):
        columns.log.remark(f"took {found[0]} for the label; --label-column chooses another")
    return found[0] if found else None


def _claims(
    others: list[Column], columns: Columns, first_sentence: Column, wants_classes: bool | None
) -> list[list[Column]]:
    """Groups of columns that could be the label, the best first: names count most, and numbers before classes."""

    def named(some: list[Column], is_like: Callable[[str], bool] = clues.names_label) -> list[Column]:
        return [column for column in some if is_like(column.name)]

    labels = [column for column in others if column.has_labels or column.is_category]
    numbers = [column for column in labels if column.has_labels]
    classes = [column for column in labels if not column.has_labels]
    named_classes = [named(classes, clues.names_plain_label), named(classes)]
    other_numbers = [column for column in numbers if not column.is_bookkeeping(first_sentence, bool(columns.names))]
    other_classes = [column for column in classes if not clues.rules_out_classes(column.name)]
    gold = named(labels, clues.names_gold)  # beside it, SNLI has each annotator's label, and XNLI a column `match`
    claims = [gold, _with_rivals(named(numbers), labels, columns), *named_classes, named(others), other_numbers]
    if wants_classes is None:
        return [*claims, other_classes]
    if not wants_classes:
        return claims
    scores = [column for column in numbers if any(map(_FRACTION.fullmatch, column.cells))]
    named_codes, codes = (
        [column for column in some if column not in scores] for some in (named(others), other_numbers)
    )
    return [named(classes, clues.names_gold), *named_classes, named_codes, other_classes, codes, *claims]


def _with_rivals(numbers: list[Column], labels: list[Column], columns: Columns) -> list[Column]:
    """Columns of numbers that are named like a label, and those among the other `labels` with as good a name."""
    if len(numbers) != 1:
        return numbers
    (chosen,) = numbers

    def is_rival(other: Column) -> bool:
        couples = {(row.text(chosen.index), row.text(other.index)) for row in columns.body}
        if len(couples) == len({own for own, _ in couples}) == len({theirs for _, theirs in couples}):
            return False  # it says the same in its own way, as the names of two classes do beside 0 and 1
        if clues.names_plain_label(chosen.name):  # classes that are named otherwise are a second task, as in SICK
            return clues.words(other.name) == ["label"]
        return clues.names_verdict(other.name)

    return [column for column in labels if column is chosen or is_rival(column)]


def _holds(pattern: re.Pattern[str], column: Column) -> bool:
    count = sum(bool(pattern.fullmatch(cell)) for cell in column.cells)
    return count > len(column.cells) / 2 and not clues.rules_out_label(column.name)
