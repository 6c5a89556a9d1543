"""Labels that are the names of classes, such as entailment, neutral and contradiction."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import suggestion

from .labels import DASHES, LabelCells, first_lines, is_label, is_missing_mark, is_numeric
from .log import ReadLog, excerpt
from .names import words
from .options import ReadOptions
from .spelling import class_key, plain_name

MAX_CLASSES = 100
MAX_CLASS_NAME = 60  # characters
UNLABELLED = "-1"  # among numbers that stand for named classes

_STRAY = 0.02  # the share of other words that is taken for slips in a column of yes and no
_FEWEST_IDS = 5
_MOST_DIFFERENT = 0.6  # of the cells in a column of classes
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_SENTENCE_ENDS = ".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}"


def sorted_classes(spellings: Counter[str]) -> tuple[str, ...]:
    """Each class by its commonest spelling, numbers first and then by the alphabet, whatever the order of the rows."""
    counts = Counter[str]()
    for text, count in spellings.items():
        counts[plain_name(text) if is_numeric(text) else " ".join(normalize("NFC", text).split())] += count
    names = {class_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    order = sorted(names, key=lambda key: (float(key) if re.fullmatch(r"-?\d+(\.\d+)?", key) else np.inf, key))
    return tuple(names[key] for key in order)


def listed(classes: Sequence[str]) -> str:
    return ", ".join(map(excerpt, classes[:10])) + ", ..." * (len(classes) > 10)


def is_class_name(cell: str) -> bool:
    """Whether a filled cell is short, and no sentence."""
    return len(cell) <= MAX_CLASS_NAME / 2 and len(cell.split()) <= 3 and cell[-1] not in _SENTENCE_ENDS


def category_like(cells: Sequence[str]) -> bool:
    """Whether a column holds two or more short names, again and again."""
    counts = Counter(cell for cell in cells if cell and not is_missing_mark(cell))
    short = all(map(is_class_name, counts))
    if not (counts and short) or all(map(is_numeric, counts)):
        return False
    return 2 <= len(set(map(class_key, counts))) <= min(MAX_CLASSES, _MOST_DIFFERENT * counts.total())


def numbered_inference_classes(labels: Iterable[str], first_column: str) -> tuple[str, ...]:
    """Beside a premise, 0, 1 and 2 are entailment, neutral and contradiction in some order, and never scores."""
    classes = ("0", "1", "2")
    found = {class_key(label) for label in labels} - {"", UNLABELLED, *DASHES}
    return classes if words(first_column) == ["premise"] and found == set(classes) else ()


def are_classes(cells: LabelCells, declared: Sequence[str], options: ReadOptions, file: ReadLog) -> bool:
    """Whether the labels are classes. Words among scores, or a few among yes and no, are mistakes instead."""
    if options.wants_classes is not None:
        return options.wants_classes
    if len(declared) > 2:
        return True
    counts = Counter(text for _, text in cells if not _is_no_class(text))
    numbers = [text for text in counts if is_numeric(text)]
    names = {text: count for text, count in counts.items() if not (is_numeric(text) or is_label(text))}
    if not names or 2 * sum(counts[text] for text in numbers) >= counts.total():
        return False
    if numbers:
        file.refuse(
            f"the label {excerpt(numbers[0])} is a number, but others are names, such as {excerpt(next(iter(names)))}. "
            "Mend it, or pass --classes if it is a class too.",
            first_lines(cells)[numbers[0]],
            option="classes",
        )
    share = sum(names.values()) / counts.total()
    return share >= 0.5 or (share > _STRAY and max(names.values()) > 1)


def parse_classes(
    cells: LabelCells, declared: Sequence[str], options: ReadOptions, file: ReadLog
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """Each cell's class by its number, and the classes: those that the file or the options name, or those found."""
    spellings, names = first_lines(cells), options.class_names or declared
    if declared and set(map(class_key, declared)) <= set(map(class_key, names)):
        names = declared  # the file knows best which number is which
    if not names:
        _check_names(spellings, file)
        names = sorted_classes(Counter(text for _, text in cells))
    numbers = _by_name(names)
    if declared or (options.class_names and not any(map(is_numeric, names))):
        numbers |= {str(number): number for number in range(len(names))}
    for text, line in spellings.items():
        if class_key(text) not in numbers:
            counted_from_0 = is_numeric(text) and not any(map(is_numeric, names))
            remedy = f"Numbers count them from 0 to {len(names) - 1}." if counted_from_0 else suggestion(text, names)
            file.refuse(f"the label {excerpt(text)} is none of the classes {listed(names)}. {remedy}", line)
    number_of = {text: numbers[class_key(text)] for text in spellings}
    labels = np.array([number_of[text] for _, text in cells], dtype=np.float64)
    _check_count(labels, names, options, file)
    return labels, tuple(names)


def no_class_marks(labels: Iterable[str], names: Sequence[str]) -> set[str]:
    """The spellings of -1 among labels that stand for the classes of these `names`."""
    if not names or UNLABELLED in _by_name(names):
        return set()
    return {label for label in labels if class_key(label) == UNLABELLED}


def declared_positive(options: ReadOptions, declared: Sequence[str]) -> ReadOptions:
    """The options, with the number that the file holds for the class that `positive` names."""
    if options.positive is None or is_numeric(options.positive):
        return options
    number = _by_name(declared).get(class_key(options.positive))
    return options if number is None else options.model_copy(update={"positive": str(number)})


def remark_on_classes(classes: Sequence[str], options: ReadOptions, log: ReadLog) -> None:
    log.facts["classes"] = listed(classes)
    if options.class_names:
        return
    if not options.classes and all(name[:1].isdigit() and not is_numeric(name) for name in classes):
        log.remark(f"labels such as {excerpt(classes[0])} are read as classes; for scores, keep only their numbers")
    for name in classes:
        if class_key(name) in (UNLABELLED, "none"):
            log.remark(f"the label {name} is read as a class; if it marks pairs without a label, pass --unlabelled")


def _is_no_class(text: str) -> bool:
    """Whether a cell stands where a label is missing. `none` is a common name of a class."""
    return (is_missing_mark(text) and class_key(text) != "none") or bool(_SPREADSHEET_ERROR.fullmatch(text))


def _by_name(names: Sequence[str]) -> dict[str, int]:
    return {class_key(name): number for number, name in enumerate(names)}


def _check_names(spellings: Mapping[str, int], file: ReadLog) -> None:
    for text, line in spellings.items():
        if _is_no_class(text):
            file.refuse(
                f"{excerpt(text)} is not a label. Give the pair one, or skip such pairs with --unlabelled. "
                "If it is a class, list it in --class-names.",
                line,
                option="class_names",
            )
        if len(text) > MAX_CLASS_NAME:
            file.refuse(
                f"the label {excerpt(text)} is free text: the name of a class has at most {MAX_CLASS_NAME} characters. "
                "Mend it, or check --label-column.",
                line,
                option="label_column",
            )


def _check_count(labels: NDArray[np.float64], names: Sequence[str], options: ReadOptions, file: ReadLog) -> None:
    alone = int(np.sum(np.bincount(labels.astype(np.int64)) == 1))
    found = f"{len(names):,} different labels in {len(labels):,} pairs, such as {listed(names[:3])}"
    if len(names) > MAX_CLASSES:
        file.refuse(
            f"{found}, are past the limit of {MAX_CLASSES} classes. Check --label-column, or merge rare classes.",
            option="label_column",
        )
    if not options.wants_classes and alone >= _FEWEST_IDS and alone > len(labels) / 2:
        file.refuse(
            f"{found}, look like ids or free text. Check --label-column, or pass --classes if they are classes.",
            option="label_column",
        )
