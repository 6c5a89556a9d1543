"""TrecQA and WikiQA, from their own formats to CSV files of `question_id`, `question`, `answer` and `label`."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# Its XML is not escaped, so no parser takes it. A sentence is the first line after its tag.
_TREC_QUESTION = re.compile(r"<QApairs id='([^']+)'>\n<question>\n([^\n]*)(.*?)</QApairs>", re.DOTALL)
_TREC_ANSWER = re.compile(r"^<(positive|negative)>\n(.*)", re.MULTILINE)
_PENN_TOKENS = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "``": '"',
    "''": '"',
}


class Candidate(NamedTuple):
    """A question with one answer to it, which is right if its label is 1."""

    question_id: str
    question: str
    answer: str
    label: int


def trecqa(xml: Path, *, clean: bool) -> str:
    """The `clean` version keeps only the questions that have both a right and a wrong answer."""
    candidates = (
        Candidate(name, _as_written(question.split()), _as_written(answer.split()), int(tag == "positive"))
        for name, question, answers in _TREC_QUESTION.findall(xml.read_text("utf-8"))
        for tag, answer in _TREC_ANSWER.findall(answers)
    )
    return _as_csv(_with_labels(candidates, {0, 1} if clean else set()))


def wikiqa(pairs: Path, questions: Path, *, split: str) -> str:
    """The questions that have a right answer, as is usual. Each line of `questions` starts with its pair's question."""
    rows, numbers = (file.read_text("utf-8").removesuffix("\n").split("\n") for file in (pairs, questions))
    candidates = (
        Candidate(
            f"{split}-{number.split()[0]}", _as_written(question.split()), _as_written(answer.split()), int(label)
        )
        for (question, answer, label), number in zip((row.split("\t") for row in rows), numbers, strict=True)
    )
    return _as_csv(_with_labels(candidates, {1}))


def _as_written(tokens: Iterable[str]) -> str:
    """Vectors and encoders know brackets and quotation marks, but not the Penn Treebank's names for them."""
    return " ".join(_PENN_TOKENS.get(token, token) for token in tokens)


def _with_labels(candidates: Iterable[Candidate], required: set[int]) -> Iterator[Candidate]:
    questions = defaultdict(list)
    for candidate in candidates:
        questions[candidate.question_id].append(candidate)
    return (each for group in questions.values() if required <= {one.label for one in group} for each in group)


def _as_csv(candidates: Iterable[Candidate]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([Candidate._fields, *candidates])
    return text.getvalue()
