"""What the text of a cell, or the name of a column, suggests about it. All of the reader's guesses rest on these."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from ..normalisation import as_typed

MAX_CLASSES = 100
MAX_CLASS_NAME = 60  # characters
DASHES = {"-", "\N{EN DASH}", "\N{EM DASH}"}  # no label: SNLI has one where its annotators disagreed
NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?")
VOTES = re.compile(r"[(\[] *([0-9]{1,4}) *, *([0-9]{1,4}) *[)\]]")  # for and against, as in the Twitter corpus PIT

# In cells.
_LONGEST_LABEL = 40
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "tbd", *DASHES}
_ALIKE = ("duplicate", "paraphrase", "similar", "same", "match")
_TRUTHS = (
    dict.fromkeys(("yes", "y", "true", "t", "positive", "pos", *_ALIKE), 1.0)
    | dict.fromkeys(("no", "n", "false", "f", "negative", "neg", "different", "dissimilar", "mismatch"), 0.0)
    | {f"{negation}{word}": 0.0 for negation in ("not", "non", "no", "nota") for word in _ALIKE}
)
_FOREIGN_YES = {"ja", "sí", "sì", "si", "oui", "sim", "tak", "evet", "да", "是", "はい"}
_FOREIGN_NO = {"nein", "nee", "nej", "nei", "no", "non", "não", "nao", "nie", "hayır", "нет", "否", "いいえ"}  # noqa: RUF001
_ZERO_DECIMALS = re.compile(r"(-?[0-9]+)[.,]00?")  # a third zero may follow a mark of thousands
_NOT_OF_A_CLASS = re.compile(r"[\s_]|(?<=[^\W\d])(-(?=[^\W\d])|\.$)")  # spacing, and a full stop after a word
_SENTENCE_ENDS = ".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}"
_MOST_DIFFERENT = 0.6  # of the cells in a column of classes

# In the names of columns.
_ASIDE = re.compile(r"[(\[][^)\]]{2,}[)\]]")
_SIDES = (
    {"1", "a", "one", "first", "1st", "left", "x"},
    {"2", "b", "two", "second", "2nd", "right", "y"},
)
_TEXT = {
    *("sentence", "sent", "s", "text", "txt", "t", "string", "str", "question", "q", "phrase", "utterance"),
    *("query", "title", "headline", "document", "doc", "description", "caption", "answer", "passage", "word"),
}
_COUPLES = (
    ("premise", "hypothesis"),
    ("context", "hypothesis"),
    ("source", "target"),
    ("src", "tgt"),
    ("anchor", "target"),
    ("original", "paraphrase"),
    ("sentence", "paraphrase"),
    ("reference", "candidate"),
    ("query", "document"),
    ("query", "passage"),
    ("question", "answer"),
    ("question", "sentence"),
    ("text", "text pair"),
    ("anchor", "positive"),
    ("query", "positive"),
)
_LABEL = {
    *("label", "labels", "score", "scores", "similarity", "sim", "relatedness", "quality", "gold", "rating", "grade"),
    *("duplicate", "paraphrase", "match", "similar", "same", "class", "target", "y", "relevance"),
}
_VAGUE = {"match", "same", "similar", "quality", "class", "target", "y"}
_VERDICT = {"label", "labels", "judgment", "judgement", "verdict", "relation", "entailment", "annotation", "decision"}
_ABOUT_THE_LABEL = {"confidence", "agreement", "model", "annotator", "annotators", "worker", "rater"}
_ANCHOR = {"anchor", "query", "question", "premise"}
_CANDIDATES = {"passages", "docs", "documents", "candidates", "texts", "sentences", "answers", "contexts", "ctxs"}
_MARKED_CANDIDATE = re.compile(
    r"(?:(?:hard|random) )?(?:(?P<yes>pos|positives?)|neg|negs|negatives?)"
    r"(?: (?:text|passage|sentence|doc|document|ctx|context|answer|example|sample)s?)?(?: \d+)?"
)
_IDENTIFIER = {"id", "ids", "qid", "pid", "uid", "uuid", "guid", "idx", "index", "key", "no", "nr", "row", "unnamed"}
_NOT_A_LABEL = {"pred", "predicted", "prediction", "year", "date", "time", "length", "len", "count", "fold", "number"}
_ABOUT_THE_TEXT = {
    *("genre", "source", "topic", "domain", "split", "set", "dataset", "lang", "language"),
    *("annotator", "author", "user", "note", "notes", "comment", "comments"),
}


def folded(cell: str) -> str:
    """A label in lower case, with plain digits and a plain minus sign."""
    cell = unicodedata.normalize("NFKC", cell).strip().casefold()
    return cell.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")


def truth(cell: str) -> float | None:
    """1 for a word that means yes, and 0 for one that means no."""
    return _TRUTHS.get(re.sub("[ _-]", "", folded(cell)))


def foreign_yes(cells: Iterable[str]) -> str | None:
    """The yes, if the cells are a yes and a no of another language. Alone, such a word may be a column's name."""
    distinct = set(map(folded, cells))
    return min(distinct & _FOREIGN_YES, default=None) if len(distinct) == 2 and distinct & _FOREIGN_NO else None


def is_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_LABEL and (bool(NUMBER.fullmatch(folded(cell))) or truth(cell) is not None)


def is_numeric(cell: str) -> bool:
    """Whether a cell is written in figures, be it a well-formed number or not."""
    return bool(NUMBER.fullmatch(folded(cell))) or (any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell)))


def is_missing_mark(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_class_name(cell: str) -> bool:
    """Whether a filled cell is short, and no sentence."""
    return len(cell) <= MAX_CLASS_NAME / 2 and len(cell.split()) <= 3 and cell[-1] not in _SENTENCE_ENDS


def plain_name(text: str) -> str:
    """A name as it would be typed, and `7.0` as `7`: programs write whole numbers so once their column has a gap."""
    text = as_typed(text)
    whole = _ZERO_DECIMALS.fullmatch(text)
    return whole[1] if whole else text


def class_key(name: str) -> str:
    """What the spellings of one class share, such as `Not entailment` and `NOT_ENTAILMENT`."""
    # By way of capitals and without the dot, so that both of Turkish's letters i match their capitals.
    lower = as_typed(plain_name(name).upper().casefold()).replace("i\N{COMBINING DOT ABOVE}", "i")
    return _NOT_OF_A_CLASS.sub("", lower)


def question_keys(questions: Sequence[str]) -> list[str]:
    """What the spellings of each question share, whatever their case and spacing."""
    keys = {text: as_typed(text).casefold() for text in set(questions)}
    return [keys[text] for text in questions]


def label_like(cells: Sequence[str], positive: str | None = None) -> bool:
    """Whether most of a column is labels. The exceptions are refused later, by line."""
    filled = [cell for cell in cells if cell and not is_missing_mark(cell)]
    if positive and positive.casefold() in map(str.casefold, filled):
        return len(set(filled)) <= 10
    return sum(map(is_label, filled)) > len(filled) / 2


def category_like(cells: Sequence[str]) -> bool:
    """Whether a column holds two or more short names, again and again."""
    counts = Counter(cell for cell in cells if cell and not is_missing_mark(cell))
    if not all(map(is_class_name, counts)) or all(map(is_numeric, counts)):
        return False
    return 2 <= len(set(map(class_key, counts))) <= min(MAX_CLASSES, _MOST_DIFFERENT * counts.total())


def words(name: str) -> list[str]:
    """`sentenceA`, `Sentence A` and `sentence_a` all give the same words."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"1st|2nd|\d+|[^\W\d_]+", name.casefold())


def could_be_name(cell: str) -> bool:
    return len(cell) <= 60 and len(cell.split()) <= 5 and not cell.endswith((".", "!"))


def names_identifier(name: str) -> bool:
    return name == "#" or (bool(_IDENTIFIER.intersection(words(name))) and "yes" not in words(name))


def rules_out_label(name: str) -> bool:
    return names_identifier(name) or bool(_NOT_A_LABEL.intersection(words(name)))


def rules_out_classes(name: str) -> bool:
    """Whether a column of a few names is about where the pairs come from, and so not their label."""
    return rules_out_label(name) or bool(_ABOUT_THE_TEXT.intersection(words(name)))


def names_label(name: str) -> bool:
    return could_be_name(name) and bool(_LABEL.intersection(words(name))) and not rules_out_label(name)


def names_plain_label(name: str) -> bool:
    """Whether the name can mean little else than the label, unlike `match`, `same_genre` or `confidence_score`."""
    return names_label(name) and not _is_aside(name) and not _VAGUE.issuperset(_LABEL.intersection(words(name)))


def names_gold(name: str) -> bool:
    """Whether the name is like `gold_label`. `is_gold` marks the rows that test the annotators."""
    return names_plain_label(name) and "gold" in words(name) and "is" not in words(name)


def names_verdict(name: str) -> bool:
    return bool(_VERDICT.intersection(words(name))) and not (_is_aside(name) or rules_out_label(name))


def names_vote(name: str) -> bool:
    """Whether the name is that of one annotator's label in SNLI or MNLI: `label1`, `label2` and so on."""
    return bool(re.fullmatch(r"label \d+", " ".join(words(name))))


def names_anchor(name: str) -> bool:
    return " ".join(words(name)).removesuffix(" text") in _ANCHOR


def candidate_label(name: str) -> str | None:
    """The label of the texts in a column that is named like `positive` or `hard_negative_2`."""
    marked = _MARKED_CANDIDATE.fullmatch(" ".join(words(name)))
    if not marked:
        return None
    return "1" if marked["yes"] else "0"


def names_candidates(name: str) -> bool:
    return bool(_CANDIDATES.intersection(words(name)[-1:]))


def names_label_list(name: str) -> bool:
    return names_plain_label(name) or words(name) == ["is", "selected"]


def could_be_header(cells: Sequence[str]) -> bool:
    """Whether a row, seen alone, is more like a header than a pair."""
    if not all(map(could_be_name, cells)):
        return False
    single_words = [cell for cell in cells if " " not in cell]
    has_role = any(names_text(cell) or names_label(cell) or candidate_label(cell) for cell in single_words)
    return has_role or bool(
        sentence_columns(single_words, known_only=False) or sentence_columns(cells, known_only=True)
    )


def names_text(name: str) -> bool:
    """Whether the name is like `Customer query`. Single letters are left out: they abound in sentences."""
    return len(words(name)) <= 3 and any(word in _TEXT and len(word) > 1 for word in words(name)[-1:])


def sentence_columns(names: Sequence[str], *, known_only: bool) -> list[tuple[int, int]]:
    """Columns named as the two sides of a pair, first side first: `text_a` and `text_b`, or any `x1` and `x2`."""
    names = [_ASIDE.sub("", name) if could_be_name(name) else "" for name in names]
    split = [words(name) if not names_identifier(name) else [] for name in names]
    first, second = (_stems(split, marks) for marks in _SIDES)
    found = [
        (a, b)
        for stem in first.keys() & second.keys()
        if not known_only or set(stem) <= _TEXT or "".join(stem) in _TEXT
        for a in first[stem]
        for b in second[stem]
        if a != b
    ]
    plain = [" ".join(name) for name in split]
    couples = [(plain.index(a), plain.index(b)) for a, b in _COUPLES if a in plain and b in plain]
    return sorted(found) or couples


def are_reversed(found: Sequence[str], known: Sequence[str]) -> bool:
    """Whether two columns have the `known` names of a first and a second sentence, the other way round."""
    first, second = map(words, known)
    return first != second and list(map(words, found)) == [second, first]


def _is_aside(name: str) -> bool:
    return not (_ABOUT_THE_TEXT | _ABOUT_THE_LABEL).isdisjoint(words(name))


def _stems(names: list[list[str]], marks: set[str]) -> dict[tuple[str, ...], list[int]]:
    """For each name that starts or ends with one of the marks: the rest of the name, and its columns."""
    stems: dict[tuple[str, ...], list[int]] = {}
    for column, name in enumerate(names):
        if name and name[-1] in marks:
            stem = name[:-1]
        elif name and name[0] in marks:
            stem = name[1:]
        elif name and name[-1][-1] in marks and name[-1][:-1] in _TEXT:  # SENTENCEA
            stem = [*name[:-1], name[-1][:-1]]
        else:
            continue
        if stem or not name[0].isdigit():
            stems.setdefault(tuple(stem), []).append(column)
    return stems
