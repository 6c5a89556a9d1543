"""Find the two sentences and the label among the columns: by options, a model's training, names or content."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import NoReturn

from mpsim.pipeline.core.errors import suggestion

from .cells import LIST, MISSING, NOT_TEXT, BadCell
from .classes import category_like
from .labels import is_label, is_missing_mark, is_tally, is_votes
from .log import ReadLog, excerpt
from .names import (
    names_gold,
    names_identifier,
    names_instruction,
    names_label,
    names_plain_label,
    names_verdict,
    rules_out_classes,
    rules_out_label,
    sentence_columns,
    words,
)
from .options import ReadOptions, Remembered
from .rows import RawRow

_LETTER = re.compile(r"[^\W\d_]")
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*")
_ID = re.compile(r"(?=.*[0-9])[!-~]+")
_SEPARATORS = ("\n", "\t", "\\n")  # of two sentences in one cell
_STS_BENCHMARK_YEAR = re.compile(r"20\d\d(train|test)?")


def label_like(cells: list[str], positive: str | None = None) -> bool:
    """Whether most of a column is labels. The exceptions are refused later, by line."""
    filled = [cell for cell in cells if cell and not is_missing_mark(cell)]
    if positive and positive.casefold() in map(str.casefold, filled):
        return len(set(filled)) <= 10
    return sum(map(is_label, filled)) > len(filled) / 2


def split_pair(cell: str, separator: str) -> list[str]:
    return [sentence for part in cell.split(separator) if (sentence := part.strip())]


def is_sts_benchmark(body: list[RawRow]) -> bool:
    """Genre, source, year, id, score, two sentences, and on some lines two credits."""
    matches = sum(
        len(row.cells) >= 7
        and row.text(0).startswith("main-")
        and bool(_STS_BENCHMARK_YEAR.fullmatch(row.text(2)))
        and is_label(row.text(4))
        for row in body
    )
    return matches > len(body) / 2


@dataclass(frozen=True)
class Columns:
    """The columns of a file, judged by its first rows. `names` is empty when there is no header."""

    names: list[str]
    body: list[RawRow]
    width: int
    options: ReadOptions
    log: ReadLog

    @property
    def group(self) -> int | None:
        return self.given(self.options.group_column)

    def stored_name(self, column: int) -> str:
        """What a model remembers a column by. Without a header, that is its place in a table of this width."""
        return self.name(column) if self.names else f"column {column + 1} of {self.width}"

    def with_remembered(self, roles: Sequence[str]) -> "Columns":
        """With the models' own columns as options, for those of the `roles` that no option settles."""
        update: dict[str, int] = {}
        for remembered in self.options.remembered:
            for option, column in self._remembered_columns(remembered, roles).items():
                if update.setdefault(option, column) != column:
                    self.log.refuse(
                        f"the models learnt from different columns: {self._list([update[option], column], 'and')}. "
                        f"Choose with --{option.replace('_', '-')}.",
                        option=option,
                    )
        numbers = {option: str(column + 1) for option, column in update.items()}
        return replace(self, options=self.options.model_copy(update=numbers))

    def named_sentences(self) -> list[int]:
        """The one pair of columns with well-known names for the two sentences, if there is one."""
        found = [pair for pair in sentence_columns(self.names, known_only=True) if all(map(self._is_text, pair))]
        return list(found[0]) if len(found) == 1 else []

    def text_columns(self) -> list[int]:
        return [at for at in range(self.width) if self._is_text(at) and not names_identifier(self.name(at))]

    def is_repetitive(self, column: int) -> bool:
        """Whether a column holds an instruction or a category, or one text throughout."""
        is_constant = len(self.body) > 1 and len(set(self._cells(column))) == 1
        return is_constant or self._is_category(column) or names_instruction(self.name(column))

    def sentences(self, fixed: tuple[int, int] | None) -> tuple[int, int]:
        a, b = self.given(self.options.a_column), self.given(self.options.b_column)
        if a is None or b is None:
            guess = fixed or self._sentences_by_name() or self._sentences_in_one_cell() or self._sentences_by_content()
            others = [column for column in guess if column not in (a, b)]
            if (a, b) == (None, None):
                a, b = guess
            elif len(others) > 1:
                self.log.refuse("give both --a-column and --b-column.", option="a_column")
            other = others[0] if others else guess[0]
            a, b = other if a is None else a, other if b is None else b
        if a == b and not self.separator(a):
            self.log.refuse(
                f"both sentences are in {self.describe(a)}. Check --a-column and --b-column.", option="a_column"
            )
        return a, b

    def separator(self, column: int) -> str | None:
        """What stands between two sentences in most cells of a column, as SemRel and STR-2022 ship them."""
        cells = self._cells(column)
        counts = {mark: sum(len(split_pair(cell, mark)) == 2 for cell in cells) for mark in _SEPARATORS}
        return next((mark for mark, count in counts.items() if count > len(cells) / 2), None)

    def label(self, sentences: tuple[int, int], fixed: int | None) -> int | None:
        if (given := self.given(self.options.label_column)) is not None:
            if given in sentences:
                self.log.refuse(f"{self.describe(given)} can't be both a sentence and the label.")
            if given == self.group:
                self.log.refuse(f"{self.describe(given)} can't be both the group and the label.")
            return given
        if fixed is not None:
            return fixed
        others = [column for column in range(self.width) if column not in (*sentences, self.group)]
        found = self._best_labels(others, min(sentences))
        named = any(names_label(self.name(column)) for column in found)
        # Before the sentences, a whole number may be a topic's id.
        may_be_ids = all(column < min(sentences) and "".join(self._cells(column)).isdigit() for column in found)
        if not named and may_be_ids:
            found += [column for column in others if self._holds(is_tally if found else is_votes, column)]
        if len(found) > 1:
            examples = " or ".join(excerpt(self.body[0].text(column)) for column in found[:8])
            self.log.refuse(
                f"the label could be {self._list(found, 'or')}, as in {examples}. Choose with --label-column.",
                option="label_column",
            )
        if found and not named and (self.names or len(others) > 1 or found[0] < min(sentences)):
            self.log.remark(f"took {self.describe(found[0])} for the label; --label-column chooses another")
        return found[0] if found else None

    def has_label(self, sentences: Sequence[int]) -> bool:
        """Whether a column besides these holds numbers or truth values that could be the labels."""
        others = (column for column in range(self.width) if column not in (*sentences, self.group))
        return any(label_like(self._cells(at)) and not self._is_bookkeeping(at, min(sentences)) for at in others)

    def describe(self, column: int) -> str:
        name = self.name(column)
        return f"column {column + 1} ({excerpt(name)})" if name else f"column {column + 1}"

    def refuse_cell(self, cell: BadCell, row: RawRow, column: int) -> NoReturn:
        problem = cell.problem
        if cell.keys and (name := self.name(column)):
            choices = " or ".join(excerpt(f"{name}.{key}") for key in cell.keys[:5])
            problem += f". Name a key of it with --a-column, --b-column or --label-column: {choices}"
        self.log.refuse(f"{self.describe(column)} {problem}.", row.line)

    def name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def _cells(self, column: int) -> list[str]:
        return [cell for row in self.body if (cell := row.text(column))]

    def _list(self, columns: list[int], conjunction: str) -> str:
        return f" {conjunction} ".join(map(self.describe, columns[:8]))

    def given(self, wanted: str | None) -> int | None:
        if wanted is None:
            return None
        found = self._called(wanted)
        if len(found) > 1:
            self.log.refuse(f"'{wanted}' names {self._list(found, 'and')}. Give the column's number.")
        if not found and wanted.isdecimal():
            self.log.refuse(f"has no column {wanted}: they are numbered from 1 to {self.width}.")
        if not found:
            remedy = suggestion(wanted, self.names) if self.names else "It has no header, so give the column's number."
            self.log.refuse(f"has no column '{wanted}'. {remedy}")
        return found[0]

    def _called(self, wanted: str) -> list[int]:
        if wanted.isdecimal():
            return [int(wanted) - 1] if 1 <= int(wanted) <= self.width else []
        found = [column for column, name in enumerate(self.names) if name == wanted]
        return found or [column for column, name in enumerate(self.names) if words(name) == words(wanted)]

    def _remembered_columns(self, remembered: Remembered, roles: Sequence[str]) -> dict[str, int]:
        given = {option: self.given(name) for option, name in self.options.columns.items()}
        found = {option: self._stored_as(remembered.columns.get(option)) for option in roles}
        a, b = found["a_column"], found["b_column"]
        if a is None or b is None:
            found["a_column"] = found["b_column"] = None
        elif given.get("a_column") == b or given.get("b_column") == a:
            found["a_column"], found["b_column"] = b, a
        if found.get("label_column") in given.values():
            del found["label_column"]
        return {option: column for option, column in found.items() if column is not None and option not in given}

    def _stored_as(self, name: str | None) -> int | None:
        if name is None:
            return None
        found = [at for at in range(self.width) if self.stored_name(at) == name]
        if not found and words(name):
            found = [at for at in range(self.width) if words(self.name(at)) == words(name)]
        # A key of an object makes a column of bad cells where the objects lack it.
        found = [at for at in found if "." not in name or self._cells(at)]
        return found[0] if len(found) == 1 else None

    def _best_labels(self, columns: list[int], first_sentence: int) -> list[int]:
        """The columns with the best claim: a label's name counts first, and numbers before classes unless asked."""
        named = {column for column in columns if names_label(self.name(column))}
        numbers = {column for column in columns if label_like(self._cells(column), self.options.likely_positive)}
        classes = set(filter(self._is_category, columns)) - numbers
        # Beside it, SNLI has each annotator's label, and XNLI a column `match`.
        gold = {column for column in numbers | classes if names_gold(self.name(column))}
        plain = {column for column in classes if names_plain_label(self.name(column))}
        other_numbers = {column for column in numbers if not self._is_bookkeeping(column, first_sentence)}
        other_classes = {column for column in classes if not rules_out_classes(self.name(column))}
        named_numbers = self._with_rivals(named & numbers, numbers | classes)
        claims = [gold, named_numbers, plain, named & classes, named, other_numbers]
        if self.options.wants_classes:
            scores = {column for column in numbers if any(map(_FRACTION.fullmatch, self._cells(column)))}
            of_classes = [gold & classes, plain, named & classes, named - scores, other_classes, other_numbers - scores]
            claims = of_classes + claims
        elif self.options.wants_classes is None:
            claims.append(other_classes)
        return sorted(next(filter(None, claims), set()))

    def _with_rivals(self, chosen: set[int], labels: set[int]) -> set[int]:
        """Columns of numbers that are named like a label, and those among the other `labels` with as good a name."""
        if len(chosen) != 1:
            return chosen
        (column,) = chosen
        name = self.name(column)
        if not names_plain_label(name):
            rivals = {other for other in labels if names_verdict(self.name(other))}
        else:  # classes that are named otherwise are a second task, as in SICK
            rivals = {other for other in labels if words(self.name(other)) == ["label"]}
        return chosen | {other for other in rivals if not self._say_the_same(column, other)}

    def _say_the_same(self, first: int, second: int) -> bool:
        """Whether one column just spells the other in its own way, as 0 and 1 do the names of two classes."""
        pairs = {(row.text(first), row.text(second)) for row in self.body}
        return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})

    def _sentences_by_name(self) -> tuple[int, int] | None:
        # A column of ids may well be called `query`.
        names = ["" if at == self.group and self._has_other_role(at) else name for at, name in enumerate(self.names)]
        known = sentence_columns(names, known_only=True)
        candidates = known or sentence_columns(names, known_only=False)
        found = [pair for pair in candidates if all(map(self._is_text, pair))]
        prose = [column for column in range(self.width) if self.is_prose(column)]
        if len(prose) >= 2 and not (known and found):
            found = [pair for pair in found if set(pair) <= set(prose)]
        elif not found and len(known) == 1:
            found = known  # sentences such as 007
        elif len(prose) >= 2 and not any(set(pair) & set(prose) for pair in found):
            found = [*found, (prose[0], prose[1])]  # `source` and `target` may be two languages
        if len(found) > 1:
            self._refuse_sentences(sorted({column for pair in found for column in pair}))
        return found[0] if found else None

    def _sentences_in_one_cell(self) -> tuple[int, int] | None:
        prose = [column for column in range(self.width) if self.is_prose(column)]
        return (prose[0], prose[0]) if len(prose) == 1 and self.separator(prose[0]) else None

    def _sentences_by_content(self) -> tuple[int, int]:
        text = self.text_columns()
        if len(text) > 2:
            text = [column for column in text if not self._has_other_role(column)]
        if any(cell == LIST or cell.keys for cell in self.body[0].cells if isinstance(cell, BadCell)):
            # The second sentences may be in a list, and a prompt must not stand in for them.
            text = [column for column in text if not self.is_repetitive(column)]
        found = text if len(text) <= 2 else [column for column in text if self.is_prose(column)]
        if len(found) != 2:  # the names of classes look like prose in some scripts, and like pairs of single words
            rest = found if len(found) > 2 else text
            rest = [column for column in rest if column == self.group or not self._is_category(column)]
            found = rest if len(rest) == 2 else found
        if len(found) != 2:
            self._refuse_sentences(found if len(found) > 2 else text)
        if self.names or len(text) > 2:
            self.log.remark(f"took {self._list(found, 'and')} for the sentences")
        return found[0], found[1]

    def _refuse_sentences(self, candidates: list[int]) -> None:
        if len(candidates) > 2:
            self.log.refuse(
                f"{self._list(candidates, 'and')} all hold text. Choose two with --a-column and --b-column. "
                "If these are triplets, call them anchor, positive and negative in a header.",
                option="a_column",
            )
        first = self.body[0]
        for column, cell in enumerate(first.cells):
            if isinstance(cell, BadCell) and cell not in (MISSING, NOT_TEXT):
                self.refuse_cell(cell, first, column)
        start = excerpt(" | ".join(first.filled), 80)
        self.log.refuse(
            f"expected two columns of sentences, but found {len(candidates)} in {start}. "
            f"Separate them with tabs or commas, or say how with --delimiter, --a-column and --b-column.",
            first.line,
            option="delimiter",
        )

    def _is_text(self, column: int) -> bool:
        cells = self._cells(column)
        return not label_like(cells, self.options.likely_positive) and any(map(_LETTER.search, cells))

    def is_prose(self, column: int) -> bool:
        """Sentences have several words, or are in a script without spaces; ids and categories are neither."""
        return self._is_text(column) and fmean(" " in cell or not cell.isascii() for cell in self._cells(column)) >= 0.5

    def _is_category(self, column: int) -> bool:
        return category_like(self._cells(column))

    def _has_other_role(self, column: int) -> bool:
        """Whether the options make these the labels, or the ids of groups. Groups may also be named by a sentence."""
        if self.options.label_column and column in self._called(self.options.label_column):
            return self._is_category(column) or not self.is_prose(column)
        return column == self.group and all(_ID.fullmatch(cell) for cell in self._cells(column))

    def _holds(self, kind: Callable[[str], bool], column: int) -> bool:
        cells = self._cells(column)
        return sum(map(kind, cells)) > len(cells) / 2 and not rules_out_label(self.name(column))

    def _is_bookkeeping(self, column: int, first_sentence: int) -> bool:
        """Whether a column of numbers is ids, years or the like, and so not the label."""
        cells = self._cells(column)
        if rules_out_label(self.name(column)):
            return True
        if not all(cell.isdecimal() and len(cell) < 100 for cell in cells):
            return False
        numbers = list(map(int, cells))
        if any(len(cell) > 1 and cell.startswith("0") for cell in cells) or min(numbers) > 100:
            return True
        if self.names and not self.name(column) and column < first_sentence:
            return True  # the index that pandas and R write
        rising = all(before < after for before, after in pairwise(numbers))
        if column < first_sentence and rising and (len(numbers) > 2 or max(numbers) > 1):
            return True
        # Among more than a few whole-number scores, some repeat.
        return len(set(numbers)) == len(numbers) > (6 if rising or max(numbers) > 100 else 50)
