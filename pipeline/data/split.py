"""Split pairs into training and dev data, or into folds, so that no copy of a pair and no group lies on both sides.

A share of the training pairs is drawn here too.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.metrics import group_rows
from mpsim.pipeline.core.errors import UserError

from .normalisation import as_typed
from .pairs import Pairs, Sentence, Side

_PairKey = frozenset[str]

_SEED = 0  # every trial of a task has the same dev pairs, whatever its own seed
_STRATA = 5
_UNEVEN = 0.5  # by what share a fold may be larger or smaller than an even one


def hold_out(pairs: Pairs[Side], share: float) -> tuple[Pairs[Side], Pairs[Side]]:
    """Split into (kept, held out), both in the original order and neither empty.

    Each class, or each fifth of the scores, gives its share. Pairs linked by a shared sentence go together as
    long as that fills the quotas; the rest is made up by splitting such groups, but never a pair's copies.
    """
    if len(pairs) < 2:
        raise UserError("Too few pairs to hold some out as dev data: at least two are needed.")
    if pairs.groups is not None:
        return hold_out_groups(pairs, _whole_groups(pairs), share)
    keys = list(pair_keys(pairs))
    if len(set(keys)) == 1:  # only here must copies be parted
        keys = [frozenset({str(row)}) for row in range(len(pairs))]
    strata = _strata(pairs.gold)
    room, held = _quotas(np.bincount(strata), share), list[int]()

    def hold(rows: list[int]) -> None:
        held.extend(rows)
        room.subtract(strata[row] for row in rows)

    groups, left_over = _linked(keys, most=len(pairs)), []
    for number in np.random.default_rng(_SEED).permutation(len(groups)):
        needs = Counter(strata[row] for row in groups[number])
        if all(count <= room[stratum] for stratum, count in needs.items()):
            hold(groups[number])
        else:
            left_over.append(groups[number])
    random = np.random.default_rng(_SEED)
    for group in left_over:
        for copies in _copies(keys, random.permutation(group).tolist()):
            if any(room[strata[row]] > 0 for row in copies) and len(held) + len(copies) < len(pairs):
                hold(copies)
    return _parted(pairs, held)


def fold_numbers(pairs: Pairs[Side], count: int) -> NDArray[np.int64]:
    """The fold of each pair. Copies share one, and so do pairs linked by a sentence, as far as the folds stay even."""
    if pairs.groups is not None:
        return _folds_of_groups(pairs, count)
    keys = list(pair_keys(pairs))
    even: float = len(pairs) / count
    # Linked pairs stay together in ever smaller sets, down to single pairs, until the folds are even enough.
    limits: list[int] = [int(even) >> halvings for halvings in range(int(even).bit_length())]
    for most in (len(pairs), *limits):
        folds = _deal(pairs.gold, _linked(keys, most), count)
        sizes = np.bincount(folds, minlength=count)
        if sizes.min() >= 2 and np.abs(sizes - even).max() <= _UNEVEN * even:
            break
    if sizes.min() < 2:
        raise UserError(f"{len(set(keys)):,} different pairs are too few for {count:,} folds. Use fewer.")
    return folds


def draw_share(pairs: Pairs[Side], share: float, seed: int, *, graded: bool) -> Pairs[Side]:
    """A share of the pairs or, in a ranking, of the groups, in their order. At one seed, it holds each smaller share.

    Each class, or each fifth of `graded` scores, gives its share and at least one pair.
    """
    if pairs.groups is not None:
        units = group_rows(pairs.groups)
        strata = [pairs.gold[rows].min() + pairs.gold[rows].max() for rows in units]  # no, some or all answers right
    else:
        units = [[row] for row in range(len(pairs))]
        strata = _strata(pairs.gold) if graded else pairs.gold.tolist()
    count = round(share * len(units))
    if count < 2:
        noun = "pairs" if pairs.groups is None else "groups"
        raise UserError(f"train.share: {share:g} of {len(units):,} training {noun} is fewer than two. Raise it.")

    # The second number keeps this order apart from any that a system draws with the trial's seed.
    order = np.random.RandomState([seed % 2**32, 1]).permutation(len(units))
    # Each stratum's units are spread evenly along one queue, of which a share takes the start.
    places, by_stratum = np.zeros(len(units)), group_rows(strata[number] for number in order)
    for _, *later in by_stratum:
        places[later] = (np.arange(len(later)) + 1.5) / (len(later) + 1)
    queue = order[np.argsort(places, kind="stable")]
    return pairs.take(sorted(row for number in queue[: max(count, len(by_stratum))] for row in units[number]))


def shared_rows(first: Pairs[Side], second: Pairs[Side], *, ordered: bool = False) -> list[int]:
    """The rows of `second` that are copies of a pair in `first`. If pairs are `ordered`, (b, a) is no copy of (a, b).

    In a ranking, they are all rows of each group that has a question or a pair of `first`, whatever the group's id.
    """

    def keys(pairs: Pairs[Side]) -> Iterable[Hashable]:
        if ordered and pairs.groups is None:
            return zip(map(text_key, pairs.a), map(text_key, pairs.b), strict=True)
        return pair_keys(pairs)

    known = set(keys(first))
    copies = [row for row, key in enumerate(keys(second)) if key in known]
    if second.groups is None:
        return copies
    asked = set(map(text_key, first.questions))
    asked_again = [row for row, question in enumerate(second.questions) if text_key(question) in asked]
    groups = {second.groups[row] for row in copies + asked_again}
    return [row for row, group in enumerate(second.groups) if group in groups]


def _parted(pairs: Pairs[Side], held: list[int]) -> tuple[Pairs[Side], Pairs[Side]]:
    return pairs.take(sorted(set(range(len(pairs))).difference(held))), pairs.take(sorted(held))


def hold_out_groups(pairs: Pairs[Side], groups: list[list[int]], share: float) -> tuple[Pairs[Side], Pairs[Side]]:
    """Split into (kept, held out) by these groups of rows, stratified by whether a group has both labels."""
    if len(groups) < 2:
        raise UserError("Too few groups to hold some out as dev data: at least two different ones are needed.")
    strata = [int(np.ptp(pairs.gold[rows]) > 0) for rows in groups]
    room, held = _quotas(np.bincount(strata), share), []
    for number in np.random.default_rng(_SEED).permutation(len(groups)):
        if room[strata[number]] > 0:
            room[strata[number]] -= 1
            held += groups[number]
    return _parted(pairs, held)


def _folds_of_groups(pairs: Pairs[Side], count: int) -> NDArray[np.int64]:
    """The fold of each pair of a ranking. Folds get like numbers of groups, and of those with both labels."""
    groups = _whole_groups(pairs)
    if len(groups) < count:
        raise UserError(f"{len(groups):,} different groups are too few for {count:,} folds. Use fewer.")
    folds = np.zeros(len(pairs), np.int64)
    in_turn = sorted((groups[number] for number in shuffled(len(groups))), key=lambda rows: np.ptp(pairs.gold[rows]))
    for turn, rows in enumerate(in_turn):
        folds[rows] = turn % count
    return folds


def _whole_groups(pairs: Pairs[Side]) -> list[list[int]]:
    """The rows of each group of a ranking task. Groups that share a question or a pair count as one."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(range(len(pairs)))
    for keys in (pairs.groups or (), map(text_key, pairs.questions), pair_keys(pairs)):
        for first, *others in group_rows(keys):
            for row in others:
                linked.merge(first, row)
    return group_rows(linked[row] for row in range(len(pairs)))


def pair_keys(pairs: Pairs[Side]) -> Iterator[_PairKey]:
    """A key for each pair, which its copies share: its sentences in either order, whatever their case and spacing."""
    return (frozenset((text_key(a), text_key(b))) for a, b in zip(pairs.a, pairs.b, strict=True))


def text_key(sentence: str | Sentence) -> str:
    """What a text shares with its copies, whatever their case and spacing."""
    text = as_typed(sentence if isinstance(sentence, str) else sentence.text)
    return as_typed(text.upper().casefold())  # by way of capitals, which a few small letters share


def _strata(labels: NDArray[np.float64]) -> list[int]:
    """Each pair's stratum: its label if there are few, or else its fifth of the scores."""
    edges = np.unique(labels)
    if len(edges) > _STRATA + 1:
        edges = np.quantile(labels, np.arange(1, _STRATA) / _STRATA)
    return list(np.searchsorted(edges, labels).tolist())


def _quotas(sizes: NDArray[np.intp], share: float) -> Counter[int]:
    """Pairs to hold out per stratum. Even a rare class gives one, unless that is its only one."""
    quotas = np.minimum(np.maximum(np.rint(sizes * share), 1), np.maximum(sizes - 1, 0)).astype(int)
    if not quotas.any():
        quotas[sizes.argmax()] = 1
    return Counter(dict(enumerate(quotas.tolist())))


def _linked(keys: list[_PairKey], most: int) -> list[list[int]]:
    """The rows in groups, linked by shared sentences. Only a pair's copies make a group larger than `most`."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(keys)))
    # Shuffled, so that a group that must be cut is not cut along the file's order, which may be that of the labels.
    copies = _copies(keys, shuffled(len(keys)).tolist())
    for first, *others in copies:
        for row in others:
            groups.merge(first, row)
    last_row: dict[str, int] = {}
    for row, *_ in copies:
        for sentence in sorted(keys[row]):
            other, last_row[sentence] = last_row.get(sentence, row), row
            if groups.subset_size(row) + groups.subset_size(other) <= most:
                groups.merge(row, other)
    return group_rows(groups[row] for row in range(len(keys)))


def _copies(keys: list[_PairKey], rows: list[int]) -> list[list[int]]:
    """These rows, in a list for each distinct pair."""
    return [[rows[place] for place in places] for places in group_rows(keys[row] for row in rows)]


def shuffled(count: int) -> NDArray[np.int64]:
    """The same order of so many rows every time. RandomState's stream is frozen, so it outlives numpy's upgrades."""
    return np.random.RandomState(0).permutation(count)


def _deal(labels: NDArray[np.float64], groups: Sequence[Sequence[int]], count: int) -> NDArray[np.int64]:
    """The fold of each pair. The rows of a group stay together, and the folds get like sizes and labels.

    Large groups go first, so that small ones can even the sizes out. Those of one size go in the order of their labels,
    and each fold gets a share of them by the room that it has left.
    """
    tie_breaker = shuffled(len(labels))
    ordered = sorted(groups, key=lambda rows: (-len(rows), sum(labels[row] for row in rows), tie_breaker[rows[0]]))
    folds, sizes = np.zeros(len(labels), np.int64), [0] * count
    for size, alike in groupby(ordered, len):
        before = list(sizes)
        room = {fold: len(labels) / count - had for fold, had in enumerate(before) if had * count < len(labels)}
        for rows in alike:
            _, fold = min(((sizes[fold] - before[fold] + size / 2) / left, fold) for fold, left in room.items())
            folds[rows] = fold
            sizes[fold] += size
    return folds
