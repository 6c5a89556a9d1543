"""From labels as people write them to numbers: scores, 1 and 0 for yes and no, or the places of classes."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NoReturn
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import suggestion

from . import clues
from .clues import DASHES, MAX_CLASS_NAME, MAX_CLASSES, class_key, folded, is_numeric, truth
from .options import ReadOptions
from .table import ReadLog, excerpt

_UNLABELLED = "-1"  # among numbers that stand for named classes
_STRAY = 0.02  # the share of other words that is taken for slips in a column of yes and no
_FEWEST_IDS = 5
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")

_Values = dict[str, float]  # of each spelling


def sorted_classes(spellings: Counter[str]) -> tuple[str, ...]:
    """Each class by its commonest spelling, numbers first and then by the alphabet, whatever the order of the rows."""
    counts = Counter[str]()
    for text, count in spellings.items():
        counts[clues.plain_name(text) if is_numeric(text) else " ".join(normalize("NFC", text).split())] += count
    names = {class_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    order = sorted(names, key=lambda key: (float(key) if re.fullmatch(r"-?\d+(\.\d+)?", key) else np.inf, key))
    return tuple(names[key] for key in order)


def listed(classes: Sequence[str]) -> str:
    return ", ".join(map(excerpt, classes[:10])) + ", ..." * (len(classes) > 10)


def class_numbers(names: Sequence[str]) -> dict[str, int]:
    """The place of each class, by its `class_key`."""
    return {class_key(name): number for number, name in enumerate(names)}


def inference_classes(labels: Collection[str], first_column: str, options: ReadOptions) -> tuple[str, ...]:
    """Beside a premise, 0, 1 and 2 are entailment, neutral and contradiction in some order, and never scores."""
    if clues.words(first_column) != ["premise"] or options.class_names or options.wants_classes is False:
        return ()
    return ("0", "1", "2") if set(map(class_key, labels)) - {"", _UNLABELLED, *DASHES} == {"0", "1", "2"} else ()


def missing_marks(labels: Collection[str], declared: Sequence[str], options: ReadOptions) -> set[str]:
    """Those of the spellings that stand for no label. The file may have `declared` classes for 0, 1, 2 and so on."""
    keys = set() if options.unlabelled is None else {class_key(options.unlabelled)}
    if declared or (options.class_names and _UNLABELLED not in class_numbers(options.class_names)):
        keys.add(_UNLABELLED)
    return {"", *DASHES} | {label for label in labels if keys and class_key(label) in keys}


class LabelColumn:
    """The labels of some pairs as they are written, none of them empty.

    Args:
        texts: Each pair's label.
        lines: Where each is written.
        declared: The classes that the file declares for the labels 0, 1, 2 and so on.
        options: How to read them.
        file: The log of the file that holds them, for refusals.
        log: The log of the pairs, for decisions and remarks.
    """

    def __init__(
        self,
        texts: list[str],
        lines: list[int],
        declared: Sequence[str],
        options: ReadOptions,
        file: ReadLog,
        log: ReadLog,
    ) -> None:
        self._texts, self._lines, self._counts = texts, lines, Counter(texts)
        self._declared, self._options, self._file, self._log = declared, options, file, log

    def parse(self) -> tuple[NDArray[np.float64], tuple[str, ...]]:
        """Each pair's label as a number, and the classes that these stand for, if any."""
        positive = self._positive()
        classes = self._classes() if positive is None and self._are_classes() else ()
        values = self._places(classes) if classes else self._scores(positive)
        return np.array([values[text] for text in self._texts], dtype=np.float64), classes

    def _refuse(self, text: str, problem: str) -> NoReturn:
        self._file.refuse(problem, self._line_of(text))

    def _line_of(self, text: str) -> int:
        return self._lines[self._texts.index(text)]

    def _positive(self) -> str | None:
        """The label that means yes, as the file writes it. After a model's word, 1 and 0 are still yes and no."""
        positive = self._options.likely_positive
        if positive is None and not (self._options.wants_classes or self._declared):
            return clues.foreign_yes(self._counts)
        if positive is None or is_numeric(positive):
            return positive
        plain = {"0", "1", "true", "false"}
        is_models_word = self._options.positive is None and class_key(positive) not in plain
        if is_models_word and not self._declared and set(map(class_key, self._counts)) <= plain:
            return None
        return str(class_numbers(self._declared).get(class_key(positive), positive))

    def _are_classes(self) -> bool:
        """Words among scores, or a few among yes and no, are mistakes and not classes."""
        if self._options.wants_classes is not None:
            return self._options.wants_classes
        if len(self._declared) > 2:
            return True
        counts = Counter({text: count for text, count in self._counts.items() if not _is_no_class(text)})
        numbers = [text for text in counts if is_numeric(text)]
        names = {text: count for text, count in counts.items() if not (is_numeric(text) or clues.is_label(text))}
        if not names or 2 * sum(counts[text] for text in numbers) >= counts.total():
            return False
        if numbers:
            problem = f"is a number, but others are names, such as {excerpt(next(iter(names)))}"
            remedy = "Mend it, or pass --classes if it is a class too"
            self._refuse(numbers[0], f"the label {excerpt(numbers[0])} {problem}. {remedy}.")
        share = sum(names.values()) / counts.total()
        return share >= 0.5 or (share > _STRAY and max(names.values()) > 1)

    def _classes(self) -> tuple[str, ...]:
        """The classes that the file or the options name, or else those that are found."""
        names = self._options.class_names or self._declared
        if self._declared and class_numbers(self._declared).keys() <= class_numbers(names).keys():
            return tuple(self._declared)  # the file knows best which number is which
        if names:
            return tuple(names)
        for text in self._counts:
            if _is_no_class(text):
                self._refuse(text, f"{_not_a_label(text)} If it is a class, list it in --class-names.")
            if len(text) > MAX_CLASS_NAME:
                problem = f"is free text: the name of a class has at most {MAX_CLASS_NAME} characters"
                self._refuse(text, f"the label {excerpt(text)} {problem}. Mend it, or check --label-column.")
        return sorted_classes(self._counts)

    def _places(self, classes: tuple[str, ...]) -> _Values:
        numbers, has_numeric_names = class_numbers(classes), any(map(is_numeric, classes))
        if self._declared or (self._options.class_names and not has_numeric_names):
            numbers |= {str(number): number for number in range(len(classes))}
        sizes = Counter[int]()
        for text, count in self._counts.items():
            if class_key(text) not in numbers:
                remedy = suggestion(text, classes)
                if is_numeric(text) and not has_numeric_names:
                    remedy = f"Numbers count them from 0 to {len(classes) - 1}."
                self._refuse(text, f"the label {excerpt(text)} is none of the classes {listed(classes)}. {remedy}")
            sizes[numbers[class_key(text)]] += count
        self._check_classes(classes, alone=list(sizes.values()).count(1))
        return {text: numbers[class_key(text)] for text in self._counts}

    def _check_classes(self, classes: tuple[str, ...], alone: int) -> None:
        """Refuse too many classes, or too many that are `alone` with one pair, and remark on doubtful ones."""
        options, log = self._options, self._log
        found = f"{len(classes):,} different labels in {len(self._texts):,} pairs, such as {listed(classes[:3])}"
        triplets = ". For triplets, name the columns anchor, positive and negative" * (" " in classes[0])
        if len(classes) > MAX_CLASSES:
            remedy = f"Check --label-column, or merge rare classes{triplets}"
            self._file.refuse(f"{found}, are past the limit of {MAX_CLASSES} classes. {remedy}.")
        if not options.wants_classes and alone >= _FEWEST_IDS and alone > len(self._texts) / 2:
            remedy = f"Check --label-column, or pass --classes if they are classes{triplets}"
            self._file.refuse(f"{found}, look like ids or free text. {remedy}.")
        log.facts["classes"] = listed(classes)
        if not options.wants_classes and all(name[:1].isdigit() and not is_numeric(name) for name in classes):
            log.remark(f"labels such as {excerpt(classes[0])} are read as classes; for scores, keep only their numbers")
        for name in classes:
            if class_key(name) in (_UNLABELLED, "none") and not options.class_names:
                log.remark(f"the label {name} is read as a class; if it marks pairs without a label, pass --unlabelled")

    def _scores(self, positive: str | None) -> _Values:
        for text in filter(clues.is_missing_mark, self._counts):
            self._refuse(text, _not_a_label(text))
        if positive is not None:
            return self._yes_or_no(positive)
        values = self._vote_shares() if clues.VOTES.fullmatch(self._texts[0]) else self._numbers()
        if self._options.group_column is not None and set(values.values()) != {-1, 1}:
            for text in (text for text, value in values.items() if value not in (0, 1)):
                self._refuse(
                    text,
                    f"the label is {excerpt(text)}, but a ranking's answers are right or wrong: 1 or 0, yes or no. "
                    "Name the right ones' label with --positive, or leave out --group-column to learn the scores.",
                )
        return values

    def _yes_or_no(self, positive: str) -> _Values:
        def key(text: str) -> str | float:
            number = {"true": 1.0, "false": 0.0}.get(folded(text), _number(text, None))
            return folded(text) if number is None else number

        values = {text: float(key(text) == key(positive)) for text in self._counts}
        negatives = list({key(text): text for text, value in values.items() if not value}.values())
        # A model may be evaluated on pairs that are all a no, unless their one label says yes in other words.
        says_yes = key(positive) != 0 and any(truth(text) == 1 for text in values)
        if not any(values.values()) and not (self._options.remembered and len(negatives) == 1 and not says_yes):
            choices = suggestion(positive, list(values)[:20])
            self._file.refuse(f"no label is '{positive}', which --positive names. {choices}")
        self._log.facts["positive"] = positive
        if len(negatives) > 1:
            self._log.remark(f"{len(negatives):,} labels all count as no: {listed(negatives[:10])}")
        return values

    def _vote_shares(self) -> _Values:
        shares = {}
        for text in self._counts:
            votes = clues.VOTES.fullmatch(text)
            yes, no = map(int, votes.groups()) if votes else (0, 0)
            if not yes + no:
                self._refuse(text, f"the label {excerpt(text)} holds no votes, as (4, 1) does. Mend or delete it.")
            shares[text] = yes / (yes + no)
        first = self._texts[0]
        self._log.remark(f"the labels are read as votes for and against: {first} is {shares[first]:g}")
        return shares

    def _numbers(self) -> _Values:
        mark = self._options.decimal or self._decimal_mark()
        values = {}
        for text in self._counts:
            value = _number(text, mark) if truth(text) is None else truth(text)
            if value is None:
                self._refuse(
                    text,
                    f"the label {excerpt(text)} is not a number, nor yes or no. Mend it; or name the label that means "
                    "yes with --positive; or, for classes, pass --classes; or check --label-column and --header.",
                )
            values[text] = value
        word = next((text for text in values if truth(text) is not None), None)
        score = next((text for text, value in values.items() if value not in (0, 1)), None)
        if word and score:
            other = f"{self._file.unit} {self._line_of(score)} has the score {score}"
            self._refuse(word, f"the label {excerpt(word)} is a yes or no, but {other}. Use one kind of label.")
        if mark == "comma":
            self._log.facts["decimal mark"] = mark
        if set(values.values()) - {-1} == {0, 1, 2} and self._options.wants_classes is None:
            remedy = "if they are classes, pass --classes or --class-names"
            self._log.remark(f"the labels 0, 1 and 2 are read as scores; {remedy}")
        return values

    def _decimal_mark(self) -> str | None:
        """The column's decimal mark, or None if it has both and no value is in doubt."""
        commas, points = ([text for text in self._counts if mark in text and clues.is_label(text)] for mark in ",.")
        if not commas:
            return "point"
        doubtful = [text for text in commas + points if _COULD_BE_THOUSANDS.fullmatch(folded(text))]
        if not points and (len(doubtful) < len(commas) or self._file.facts.get("delimiter") == "semicolon"):
            return "comma"
        if doubtful:
            self._refuse(
                doubtful[0],
                f"the mark in {excerpt(doubtful[0])} could stand for decimals or for thousands. "
                "Say which is the decimal mark with --decimal comma or --decimal point.",
            )
        return None


def _number(text: str, mark: str | None) -> float | None:
    text = folded(text)
    if mark:
        thousands = "," if mark == "point" else "."
        text = re.sub(rf"(?<=[0-9])[{thousands}](?=[0-9]{{3}}(?![0-9]))", "", text)
        if thousands in text:
            return None
    value = float(text.replace(",", ".")) if clues.NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else None


def _is_no_class(text: str) -> bool:
    """Whether a cell stands where a label is missing. `none` is a common name of a class."""
    return (clues.is_missing_mark(text) and class_key(text) != "none") or bool(_SPREADSHEET_ERROR.fullmatch(text))


def _not_a_label(text: str) -> str:
    return f"{excerpt(text)} is not a label. Give the pair one, or skip such pairs with --unlabelled."
