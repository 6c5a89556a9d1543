"""The groups of a ranking task: each is a question with its candidate answers."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError

from ..normalisation import as_typed
from ..pairs import Pairs
from .labels import is_missing_mark
from .log import ReadLog, excerpt
from .parsing import RawPair
from .result import Reading
from .spelling import plain_name

logger = logging.getLogger(__name__)


def group_names(raw_pairs: Sequence[RawPair], log: ReadLog) -> list[str]:
    """Each pair's group. Case counts, and so do leading zeros, since ids may differ in nothing else."""
    names = {cell: plain_name(cell) for cell in {pair.group for pair in raw_pairs}}
    for pair in raw_pairs:
        if not names[pair.group] or (is_missing_mark(pair.group) and pair.group not in (pair.a, pair.b)):
            content = f"holds {excerpt(pair.group)}" if names[pair.group] else "is empty"
            log.refuse(
                f"the pair has no group: {log.facts['group']} {content}. Name one on every row, "
                "also where it repeats the one above.",
                pair.line,
            )
    return [names[pair.group] for pair in raw_pairs]


def with_question_first(reading: Reading) -> Reading:
    """The reading with its two columns exchanged, if the pairs of a group share their second sentence."""
    pairs, facts = reading.pairs, reading.log.facts
    if pairs.questions is pairs.a or any(len(asked) > 1 for asked in _questions(pairs).values()):
        return reading
    facts["a"], facts["b"] = facts["b"], facts["a"]
    return replace(reading, pairs=replace(pairs, a=pairs.b, b=pairs.a), sides=reading.sides[::-1])


def remark_on_groups(reading: Reading) -> None:
    """Note signs that the questions are not the first sentences, or that one id has served for several."""
    pairs, log = reading.pairs, reading.log
    if pairs.questions is not pairs.a:
        log.remark(
            f"the pairs of a group share their second sentence, {log.facts['b']}; "
            "if that is the question, make it the first with --a-column"
        )
    first: dict[str, str] = {}
    mixed = set()
    for group, question, line in zip(_groups(pairs), _question_keys(pairs), reading.lines, strict=True):
        if first.setdefault(group, question) != question and group not in mixed:
            mixed.add(group)
            log.tally("groups that hold more than one question, and are still ranked as one", line)


def check_groups(groups: Sequence[str], labels: NDArray[np.float64], where: str) -> None:
    """Refuse labelled pairs that leave nothing to rank, and warn of groups that no model can get right."""
    sizes = Counter(groups)
    right = Counter(group for group, label in zip(groups, labels, strict=True) if label)
    remedy = "A group is a question with right and wrong answers, so check --group-column"
    if len(sizes) == len(groups):
        raise UserError(f"{where}: every group has just one pair, so there is nothing to rank. {remedy}.")
    if not any(0 < right[group] < size for group, size in sizes.items()):
        raise UserError(f"{where}: no group has both labels, so no order is better than another. {remedy}.")
    if unanswered := [group for group in sizes if not right[group]]:
        logger.warning(
            f"{where}: {len(unanswered):,} of {len(sizes):,} groups have no right answer, such as "
            f"{excerpt(unanswered[0])}. They are kept, and count as 0 in MAP and MRR."
        )


def joined_groups(readings: Sequence[Reading], *, keep_apart: bool) -> list[str]:
    """The groups of several files. A name in two of them is one group only if its question is, and not `keep_apart`."""
    asked: dict[str, dict[str, str]] = defaultdict(dict)  # for each name in the files: its questions, and their groups
    joined = []
    for number, reading in enumerate(readings, 1):
        renamed = {}
        for name, questions in _questions(reading.pairs).items():
            known = asked[name]
            same = [] if keep_apart else [known[question] for question in sorted(questions) if question in known]
            renamed[name] = same[0] if same else f"{name} (file {number})" if known else name
            known |= dict.fromkeys(questions, renamed[name])
        if not keep_apart and (reused := [name for name, group in renamed.items() if name != group]):
            logger.warning(
                f"{reading.log.name}: {len(reused):,} of its groups, such as {excerpt(reused[0])}, have the id of "
                "another question in an earlier file. They are kept as groups of their own."
            )
        joined += [renamed[name] for name in _groups(reading.pairs)]
    return joined


def _groups(pairs: Pairs[str]) -> Sequence[str]:
    if pairs.groups is None:
        raise ValueError("these pairs have no groups")
    return pairs.groups


def _questions(pairs: Pairs[str]) -> dict[str, set[str]]:
    questions = defaultdict(set)
    for group, question in zip(_groups(pairs), _question_keys(pairs), strict=True):
        questions[group].add(question)
    return questions


def _question_keys(pairs: Pairs[str]) -> list[str]:
    """Each pair's question, whatever its case and spacing."""
    questions = pairs.questions
    keys = {text: as_typed(text).casefold() for text in set(questions)}
    return [keys[text] for text in questions]
