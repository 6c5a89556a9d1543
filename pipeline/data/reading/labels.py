"""Turn labels as people write them into numbers."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import suggestion

from .log import ReadLog, excerpt
from .options import ReadOptions

_YES = ("yes", "y", "true", "t", "positive", "pos", "duplicate", "paraphrase", "similar", "same", "match")
_NO = ("no", "n", "false", "f", "negative", "neg", "different", "dissimilar", "mismatch")
_TRUTHS = (
    dict.fromkeys(_YES, 1.0)
    | dict.fromkeys(_NO, 0.0)
    | {f"{negation}{word}": 0.0 for negation in ("not", "non", "no", "nota") for word in _YES[-5:]}
)
DASHES = {"-", "\N{EN DASH}", "\N{EM DASH}"}  # no label: SNLI has one where its annotators disagreed
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "tbd", *DASHES}
_VOTES = re.compile(r"[(\[] *([0-9]{1,4}) *, *([0-9]{1,4}) *[)\]]")  # for and against, as in the Twitter corpus PIT
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_LONGEST_LABEL = 40

LabelCells = Sequence[tuple[int, str]]  # each label's line and its text


def is_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_LABEL and (bool(_NUMBER.fullmatch(_plain(cell))) or _truth(cell) is not None)


def is_numeric(cell: str) -> bool:
    """Whether a cell is written in figures, be it a well-formed number or not."""
    return bool(_NUMBER.fullmatch(_plain(cell))) or (any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell)))


def is_votes(cell: str) -> bool:
    return bool(_VOTES.fullmatch(cell))


def is_tally(cell: str) -> bool:
    """Whether a cell is like `(4, 1)`, `4/5` or `80%`: perhaps a label, though no plain number."""
    return is_votes(cell) or bool(re.fullmatch(r"[0-9.,]+ ?(%|/ ?(100|[0-9]{1,2}))", cell))


def is_missing_mark(cell: str) -> bool:
    return cell.casefold() in _MISSING


def first_lines(cells: LabelCells) -> dict[str, int]:
    """Each spelling and the line where it first occurs, in that order."""
    lines: dict[str, int] = {}
    for line, text in cells:
        lines.setdefault(text, line)
    return lines


def parse_labels(cells: LabelCells, options: ReadOptions, file: ReadLog, log: ReadLog) -> NDArray[np.float64]:
    """The scores, or the 1 and 0 for yes and no, in the `cells` of `file`. Decisions go in `log`, that of the pairs."""
    spellings = first_lines(cells)
    for text, line in spellings.items():
        if is_missing_mark(text):
            file.refuse(
                f"{excerpt(text)} is not a label. Give the pair one, or skip such pairs with --unlabelled.", line
            )
    if options.positive is not None:
        values = _yes_or_no(spellings, options.positive, file, log, for_a_model=bool(options.remembered))
    elif _VOTES.fullmatch(cells[0][1]):
        values = _vote_shares(spellings, file)
        log.remark(f"the labels are read as votes for and against: {cells[0][1]} is {values[cells[0][1]]:g}")
    else:
        mark = options.decimal or _decimal_mark(spellings, file)
        values = _numbers(spellings, mark, file)
        if mark == "comma":
            log.facts["decimal mark"] = mark
        _remark_on_codes(set(values.values()), options, log)
    if options.group_column is not None and set(values.values()) != {-1, 1}:
        _check_right_or_wrong(values, spellings, file)
    return np.array([values[text] for _, text in cells], dtype=np.float64)


def _plain(cell: str) -> str:
    return (
        unicodedata.normalize("NFKC", cell)
        .strip()
        .casefold()
        .replace("\N{MINUS SIGN}", "-")
        .replace("\N{EN DASH}", "-")
    )


def _truth(cell: str) -> float | None:
    return _TRUTHS.get(re.sub("[ _-]", "", _plain(cell)))


def _decimal_mark(spellings: dict[str, int], file: ReadLog) -> str | None:
    """The column's decimal mark, or None if it has both and no value is in doubt."""
    commas, points = ([text for text in spellings if mark in text and is_label(text)] for mark in ",.")
    if not commas:
        return "point"
    doubtful = [text for text in commas + points if _COULD_BE_THOUSANDS.fullmatch(_plain(text))]
    if not points and (len(doubtful) < len(commas) or file.facts.get("delimiter") == "semicolon"):
        return "comma"
    if doubtful:
        file.refuse(
            f"the mark in {excerpt(doubtful[0])} could stand for decimals or for thousands. "
            "Say which is the decimal mark with --decimal comma or --decimal point.",
            spellings[doubtful[0]],
            option="decimal",
        )
    return None


def _numbers(spellings: dict[str, int], mark: str | None, file: ReadLog) -> dict[str, float]:
    values = {}
    for text, line in spellings.items():
        value = _truth(text)
        if value is None and (value := _number(text, mark)) is None:
            file.refuse(
                f"the label {excerpt(text)} is not a number, nor yes or no. Mend it; or name the label that means "
                "yes with --positive; or, for classes, pass --classes; or check --label-column and --header.",
                line,
                option="positive",
            )
        values[text] = value
    word = next((text for text in spellings if _truth(text) is not None), None)
    score = next((text for text, value in values.items() if value not in (0, 1)), None)
    if word and score:
        file.refuse(
            f"the label {excerpt(word)} is a yes or no, but {file.unit} {spellings[score]} has the score "
            f"{score}. Use one kind of label.",
            spellings[word],
        )
    return values


def _number(text: str, mark: str | None) -> float | None:
    text = _plain(text)
    if mark:
        thousands = "," if mark == "point" else "."
        text = re.sub(rf"(?<=[0-9])[{thousands}](?=[0-9]{{3}}(?![0-9]))", "", text)
        if thousands in text:
            return None
    if _NUMBER.fullmatch(text) and math.isfinite(value := float(text.replace(",", "."))):
        return value
    return None


def _check_right_or_wrong(values: dict[str, float], spellings: dict[str, int], file: ReadLog) -> None:
    for text, value in values.items():
        if value not in (0, 1):
            file.refuse(
                f"the label is {excerpt(text)}, but a ranking's answers are right or wrong: 1 or 0, yes or no. Name "
                "the label of the right ones with --positive, or leave out --group-column to learn the scores.",
                spellings[text],
                option="positive",
            )


def _remark_on_codes(values: set[float], options: ReadOptions, log: ReadLog) -> None:
    """Note numbers that are read as scores, though they often stand for something else."""
    if values - {-1} == {0, 1, 2} and options.wants_classes is None:
        log.remark("the labels 0, 1 and 2 are read as scores; if they are classes, pass --classes or --class-names")


def _vote_shares(spellings: dict[str, int], file: ReadLog) -> dict[str, float]:
    shares = {}
    for text, line in spellings.items():
        yes, no = map(int, votes.groups()) if (votes := _VOTES.fullmatch(text)) else (0, 0)
        if not yes + no:
            file.refuse(f"the label {excerpt(text)} holds no votes, as (4, 1) does. Mend it, or leave it empty.", line)
        shares[text] = yes / (yes + no)
    return shares


def _yes_or_no(
    spellings: dict[str, int], positive: str, file: ReadLog, log: ReadLog, *, for_a_model: bool
) -> dict[str, float]:
    def key(text: str) -> str | float:
        number = {"true": 1.0, "false": 0.0}.get(_plain(text), _number(text, None))
        return _plain(text) if number is None else number

    values = {text: float(key(text) == key(positive)) for text in spellings}
    # A model may be evaluated on pairs that are all a no, unless their one label says yes in other words.
    says_yes = key(positive) != 0 and any(_truth(text) == 1 for text in spellings)
    all_no = for_a_model and len(set(map(key, spellings))) == 1 and not says_yes
    if not (any(values.values()) or all_no):
        file.refuse(
            f"no label is '{positive}', which --positive names. {suggestion(positive, list(spellings)[:20])}",
            option="positive",
        )
    negatives = list({key(text): text for text, value in values.items() if not value}.values())
    log.facts["positive"] = positive
    if len(negatives) > 1:
        log.remark(f"{len(negatives):,} labels all count as no: {', '.join(map(excerpt, negatives[:10]))}")
    return values
