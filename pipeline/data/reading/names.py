"""What the name of a column says about it."""

import re
import unicodedata
from collections.abc import Sequence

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


def names_instruction(name: str) -> bool:
    return bool({"prompt", "instruction", "task"}.intersection(words(name)))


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
