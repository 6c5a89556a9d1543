"""Hold out dev data, and count what two sets of pairs share."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError

from .pairs import Pairs, Sentence, Side

_STRATA = 5


def hold_out(pairs: Pairs[Side], share: float, seed: int = 0) -> tuple[Pairs[Side], Pairs[Side]]:
    """Split into (kept, held out), both in the original order and neither empty.

    Each class, or each fifth of the scores, gives its share. Pairs linked by a shared sentence go together as
    long as that fills the quotas; the rest is made up by splitting such groups.
    """
    if len(pairs) < 2:
        raise UserError("Too few pairs to hold some out as dev data: at least two are needed.")
    strata = _strata(pairs.gold)
    room = _quotas(np.bincount(strata), share)
    groups = _linked_groups(pairs)
    held = np.zeros(len(pairs), dtype=bool)
    left_over = []
    for number in np.random.default_rng(seed).permutation(len(groups)):
        group = groups[number]
        needs = Counter(strata[row] for row in group)
        if all(count <= room[stratum] for stratum, count in needs.items()):
            held[group] = True
            for stratum, count in needs.items():
                room[stratum] -= count
        else:
            left_over.append(group)
    for row in _copies_together(pairs, left_over, seed):
        if room[strata[row]]:
            held[row] = True
            room[strata[row]] -= 1
    return pairs.take(np.flatnonzero(~held).tolist()), pairs.take(np.flatnonzero(held).tolist())


def count_shared(first: Pairs[Side], second: Pairs[Side]) -> int:
    """How many pairs of `second` also occur in `first`, in either order, whatever their case and spacing."""
    known = set(pair_keys(first))
    return sum(key in known for key in pair_keys(second))


def _key(sentence: str | Sentence) -> str:
    text = sentence if isinstance(sentence, str) else sentence.text
    return " ".join(text.casefold().split())


def pair_keys(pairs: Pairs[Side]) -> Iterator[frozenset[str]]:
    return (frozenset((_key(a), _key(b))) for a, b in zip(pairs.a, pairs.b, strict=True))


def _strata(labels: NDArray[np.float64]) -> list[int]:
    edges = np.unique(labels)
    if len(edges) > _STRATA + 1:
        edges = np.quantile(labels, np.arange(1, _STRATA) / _STRATA)
    return list(np.searchsorted(edges, labels).tolist())


def _quotas(sizes: NDArray[np.intp], share: float) -> list[int]:
    """Pairs to hold out per stratum. Even a rare class gives one, unless that is its only one."""
    quotas = np.minimum(np.maximum(np.rint(sizes * share), 1), np.maximum(sizes - 1, 0)).astype(int)
    if not quotas.any():
        quotas[sizes.argmax()] = 1
    return list(quotas.tolist())


def _linked_groups(pairs: Pairs[Side]) -> list[list[int]]:
    """The rows of each connected part of the graph whose nodes are sentences and whose edges are pairs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes: dict[str, int] = {}
    a, b = ([nodes.setdefault(_key(sentence), len(nodes)) for sentence in side] for side in (pairs.a, pairs.b))
    graph = coo_array((np.ones(len(a)), (a, b)), shape=(len(nodes), len(nodes)))
    count, part_of = connected_components(graph, directed=False)
    groups: list[list[int]] = [[] for _ in range(count)]
    for row, part in enumerate(part_of[a].tolist()):
        groups[part].append(row)
    return groups


def _copies_together(pairs: Pairs[Side], groups: list[list[int]], seed: int) -> Iterator[int]:
    """The rows of these groups, a group at a time, shuffled within it but with copies of a pair side by side."""
    random = np.random.default_rng(seed)
    for group in groups:
        rows = random.permutation(group).tolist()
        copies: dict[frozenset[str], list[int]] = {}
        for row, key in zip(rows, pair_keys(pairs.take(rows)), strict=True):
            copies.setdefault(key, []).append(row)
        for same in copies.values():
            yield from same
