"""The kind of task that labels make, and how the labels and the groups of other files are held to it."""

import difflib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted

from .clues import MAX_CLASSES, class_key, is_numeric, question_keys
from .clusters import as_retrieval
from .labels import class_numbers, listed, sorted_classes
from .options import ReadOptions
from .reading import Reading
from .table import excerpt

logger = logging.getLogger(__name__)

_RARE = 0.05  # of the pairs of a class whose name is nearly the same
_TYPOS_SHOWN = 5


def target_of(readings: Sequence[Reading], range: tuple[float, float] | None = None) -> Target:
    """What a model would learn from these files: a ranking if they have groups, else classes, else `infer_target`'s.

    Args:
        readings: The labelled training pairs.
        range: The lowest and the highest score, if the user gave them.
    """
    where = names_of(readings)
    named = [reading for reading in readings if reading.classes and not (range and reading.numbered)]
    ranked: Literal["retrieval", "ranking"] | None = None
    if readings[0].pairs.groups is not None:
        ranked = "retrieval" if readings[0].retrieval else "ranking"
    if range and (named or ranked):
        raise UserError(
            f"{where}: a range is for scores, and this is a task of {ranked or 'classes'}. Leave the range out."
        )
    if ranked:
        return Target(ranked)
    if named:
        return Target.of_classes(_training_classes(named, where))
    if range is None:
        check_lone_negative(readings)
    if range or not all(np.isin(reading.pairs.gold, (0, 1)).all() for reading in readings):
        readings = [reading.as_scores() for reading in readings]
    return infer_target(np.concatenate([reading.pairs.gold for reading in readings]), range, where)


def check_lone_negative(readings: Sequence[Reading]) -> None:
    """Refuse scores whose only negative one is -1, or far below the rest: it often marks a pair without a label."""
    labels = np.concatenate([reading.pairs.gold for reading in readings])
    low, high = labels.min(), labels.max()
    if len(set(labels[labels < 0])) != 1 or high < 0 or not (low == -1 or low < -max(high, 1)):
        return
    reading = next(reading for reading in readings if reading.pairs.gold.min() < 0)
    reading.log.refuse(
        f"the label {low:g} could mark a pair that has no label, or be the lowest score. "
        f"To skip such pairs, pass --unlabelled {low:g}. To learn it as a score, pass --range {low:g} {high:g}.",
        reading.lines[int(reading.pairs.gold.argmin())],
    )


def infer_target(labels: NDArray[np.float64], range: tuple[float, float] | None, where: str) -> Target:
    """Binary if every label is 0 or 1. Else graded: on `range`, a usual scale that the labels span, or their own."""
    low, high = float(labels.min()), float(labels.max())
    if low == high:
        raise UserError(f"{where}: every label is {low:g}, so there is nothing to learn. Check the label's column.")
    if range is not None:
        if low < range[0] or high > range[1]:
            raise UserError(
                f"{where}: the labels run from {low:g} to {high:g}, outside the range {range[0]:g} to {range[1]:g}. "
                "Mend the labels, or widen the range."
            )
        return Target("graded", float(range[0]), float(range[1]))
    if np.isin(labels, (0, 1)).all():
        return Target("binary")
    for bottom, top in ((0.0, 1.0), (1.0, 5.0), (0.0, 5.0)):
        slack = (top - bottom) / 5
        if bottom <= low < bottom + slack and top - slack < high <= top:
            return Target("graded", bottom, top)
    return Target("graded", low, high)


def options_for(target: Target, options: ReadOptions) -> ReadOptions:
    """The options for a file on which a model of `target` is evaluated: its labels are classes if the model's are."""
    if options.wants_classes is not None:
        return options
    return options.but(classes=bool(target.classes))


def check_labels(reading: Reading, target: Target, owner: str) -> Reading:
    """The reading as `match_labels` gives it, once it is clear that a model of `target` can be evaluated on it.

    Args:
        reading: Labelled pairs.
        target: What the model has learnt.
        owner: What messages call the model or its task.
    """
    if target.kind == "retrieval":
        return as_retrieval(reading)
    if reading.retrieval:
        reading.log.refuse(f"clusters judge a model of retrieval, and {owner} is none. Give it labelled pairs.")
    if kind_of(target).grouped:
        if reading.pairs.groups is None:
            problem = f"{owner} ranks the pairs of each group"
            remedy = "Name the groups' column with --group-column or, in Python, pass them as `groups`"
            reading.log.refuse(f"{problem}. {remedy}.")
        check_groups(reading.pairs.groups, reading.pairs.gold, reading.log.name)
    return match_labels(reading, target, owner)


def match_labels(reading: Reading, target: Target, owner: str, *, strict: bool = False) -> Reading:
    """The reading with its classes numbered as in `owner`'s target. They are matched by name.

    Refuses a class that the target lacks. A score that seems to be on another scale gets a warning, unless `strict`.
    """
    if target.classes:
        return _renumbered(reading, target.classes, owner)
    kind = kind_of(target)
    if not kind.label_names:
        reading = reading.as_scores()
    labels = reading.pairs.gold
    if reading.classes and not reading.numbered:
        reading.log.refuse(
            f"the labels are the classes {listed(reading.classes)}, but those of {owner} are {kind.allowed_labels}. "
            "Name the one that means yes with --positive, or check --label-column."
        )
    fits, scale = kind.admits(labels), f"the labels of {owner} are {kind.allowed_labels}"
    if not fits.all():
        row = int(fits.argmin())
        problem = f"the label is {labels[row]:g}, but {scale}"
        remedy = "skip such pairs with --unlabelled -1" if labels[row] == -1 else "train with a range that includes it"
        if strict or kind.label_names:
            reading.log.refuse(f"{problem}. Mend it, or {remedy}.", reading.lines[row])
        logger.warning(f"{reading.log.name}: {problem}, as are its predictions. On another scale, mse means nothing.")
    elif not kind.label_names and labels.min() >= 0 and labels.max() <= 1 and target.high >= 2:
        logger.warning(f"{reading.log.name}: no label is above 1, but {scale}. On another scale, mse means nothing.")
    return replace(reading, classes=(), numbered=False)


def names_of(readings: Sequence[Reading]) -> str:
    return ", ".join(reading.log.name for reading in readings)


def _training_classes(readings: Sequence[Reading], where: str) -> tuple[str, ...]:
    """The classes that have pairs: in the order that the files or the options give, or else sorted."""
    spellings = Counter(reading.classes[int(label)] for reading in readings for label in reading.pairs.gold.tolist())
    sizes = Counter[str]()
    for name, count in spellings.items():
        sizes[class_key(name)] += count
    known = max((reading.classes for reading in readings), key=len)
    if not sizes.keys() <= set(map(class_key, known)):
        known = sorted_classes(spellings)
    known = tuple({class_key(name): name for name in known}.values())
    classes = tuple(name for name in known if sizes[class_key(name)])
    if len(classes) == 1:
        problem = f"every label is {excerpt(classes[0])}, so there is nothing to learn"
        raise UserError(f"{where}: {problem}. Check the label's column.")
    if len(classes) > MAX_CLASSES:
        raise UserError(f"{where}: {len(classes):,} classes are past the limit of {MAX_CLASSES}. Merge rare ones.")
    unused = [name for name in known if name not in classes]
    if unused:
        logger.warning(f"{where}: no pair has the class {listed(unused)}, so a model can't predict it.")
    for name, advice in islice(_typos({name: sizes[class_key(name)] for name in classes}), _TYPOS_SHOWN):
        size = counted(sizes[class_key(name)], "pair")
        logger.warning(f"{next(_places(name, readings))}: the class {excerpt(name)} has only {size}. {advice}")
    return classes


def _typos(sizes: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Each class with a single pair, and each rare one whose name is nearly that of a common one, with advice."""
    for name, size in sizes.items():
        common = {class_key(other): other for other, count in sizes.items() if size <= max(_RARE * count, 1) < count}
        near = difflib.get_close_matches(class_key(name), common, n=1, cutoff=0.8)
        if near and not is_numeric(name):
            yield name, f"Did you mean {excerpt(common[near[0]])}?"
        elif size == 1:
            yield name, "That is too few to learn it from."


def _places(name: str, readings: Sequence[Reading]) -> Iterator[str]:
    for reading in readings:
        rows = np.flatnonzero(reading.pairs.gold == class_numbers(reading.classes).get(class_key(name), -1))
        yield from (reading.log.place(reading.lines[row]) for row in rows)


def _renumbered(reading: Reading, classes: tuple[str, ...], owner: str) -> Reading:
    log, theirs = reading.log, f"the classes of {owner} are {listed(classes)}"
    by_number = "If numbers stand for classes, name those in order from 0 with --class-names"
    if not reading.classes:
        problem = f"the labels are read as numbers or as yes and no, but {theirs}"
        log.refuse(f"{problem}. Pass --classes, or check --label-column. {by_number}.")
    numbers = class_numbers(classes)
    own = reading.pairs.gold.astype(np.int64)
    labels = np.array([numbers.get(class_key(name), -1) for name in reading.classes], dtype=np.float64)[own]
    if (labels < 0).any():
        row = int(labels.argmin())
        name = reading.classes[own[row]]
        problem = f"the training data has no class {excerpt(name)}: {theirs}"
        if is_numeric(name) and not any(map(is_numeric, classes)):
            log.refuse(f"{problem}. {by_number}; else check --label-column.", reading.lines[row])
        log.refuse(f"{problem}. Mend the label, delete the row, or train on pairs of that class.", reading.lines[row])
    return replace(reading, pairs=replace(reading.pairs, labels=labels), classes=classes, numbered=False)


def check_groups(groups: Sequence[str], labels: NDArray[np.float64], where: str) -> None:
    """Refuse labelled pairs that leave nothing to rank, and warn of groups that no model can get right."""
    sizes = Counter(groups)
    right = Counter(group for group, label in zip(groups, labels, strict=True) if label)
    remedy = "A group is a question with right and wrong answers, so check --group-column"
    if len(sizes) == len(groups):
        raise UserError(f"{where}: every group has just one pair, so there is nothing to rank. {remedy}.")
    if not any(0 < right[group] < size for group, size in sizes.items()):
        raise UserError(f"{where}: no group has both labels, so no order is better than another. {remedy}.")
    unanswered = [group for group in sizes if not right[group]]
    if unanswered:
        logger.warning(
            f"{where}: {len(unanswered):,} of {len(sizes):,} groups have no right answer, such as "
            f"{excerpt(unanswered[0])}. They are kept, and count as 0 in MAP and MRR."
        )


def joined_groups(readings: Sequence[Reading], *, keep_apart: bool) -> list[str]:
    """The groups of several files. A name in two of them is one group only if its question is, and not `keep_apart`."""
    asked: dict[str, dict[str, str]] = defaultdict(dict)  # for each name in the files: its questions, and their groups
    joined = []
    for number, reading in enumerate(readings, 1):
        groups = reading.pairs.groups or ()
        members = defaultdict(set)
        for name, question in zip(groups, question_keys(reading.pairs.questions), strict=True):
            members[name].add(question)
        renamed = {}
        for name, questions in members.items():
            known = asked[name]
            same = [] if keep_apart else [known[question] for question in sorted(questions) if question in known]
            renamed[name] = same[0] if same else f"{name} (file {number})" if known else name
            known |= dict.fromkeys(questions, renamed[name])
        reused = [name for name, group in renamed.items() if name != group]
        if reused and not keep_apart:
            logger.warning(
                f"{reading.log.name}: {len(reused):,} of its groups, such as {excerpt(reused[0])}, have the id of "
                "another question in an earlier file. They are kept as groups of their own."
            )
        joined += [renamed[name] for name in groups]
    return joined
