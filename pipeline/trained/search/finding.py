"""The two searches: the texts that score highest with a query, and the pairs of texts that score highest."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.reading.log import excerpt

from .index import TextIndex
from .matcher import Matcher
from .pairing import BestPairs, Numbers, all_pairs, best_first, closest_pairs, nearest, sharing_texts
from .progress import progress

logger = logging.getLogger(__name__)

Scores = NDArray[np.float64]


def best_texts(
    matcher: Matcher, queries: Sequence[str], index: TextIndex, top: int, candidates: int
) -> list[tuple[Numbers, Scores]]:
    """For each query, its `top` texts among its nearest `candidates`, as numbers of distinct texts, and the scores."""
    vectors = matcher.vectors(queries, queries=True)
    if matcher.scores_by_cosine:
        return [(found, matcher.from_cosines(cosines)) for found, cosines in nearest(vectors, index.vectors, top)]
    chosen = [found for found, _ in nearest(vectors, index.vectors, candidates)]
    return best_among(matcher, queries, index.entries.distinct, chosen, top)


def best_among(
    matcher: Matcher, queries: Sequence[str], texts: Sequence[str], chosen: Sequence[Numbers], top: int
) -> list[tuple[Numbers, Scores]]:
    """The same, where each query is scored with the texts that are `chosen` for it."""
    groups = (np.column_stack([np.full(len(each), len(texts) + query), each]) for query, each in enumerate(chosen))
    best = [BestPairs(top) for _ in queries]
    for pairs, scores in matcher.scored([*texts, *queries], groups, sum(map(len, chosen))):
        best[pairs[0, 0] - len(texts)].offer(pairs, scores)
    return [(pairs[:, 1], scores) for pairs, scores in map(BestPairs.result, best)]


def best_pairs(matcher: Matcher, index: TextIndex, top: int, above: float, candidates: int) -> tuple[Numbers, Scores]:
    """The `top` pairs of entries that score `above`, among the `candidates` pairs with the closest vectors.

    A repeat of a text is paired with its first occurrence alone, or a thousand copies would make half a million pairs.
    """
    if matcher.scores_by_cosine:
        pairs, scores = _by_cosine(matcher, index, top, above)
    else:
        pairs, scores = _by_scoring(matcher, index, top, above, candidates)
    entries, best = index.entries, BestPairs(top, above)
    repeats = np.setdiff1d(np.arange(len(entries)), entries.first_entries)
    repeated, places = np.unique(entries.numbers[repeats], return_inverse=True)
    with_itself = matcher.scores(entries.distinct, np.column_stack([repeated, repeated]))
    best.offer(np.column_stack([entries.first_entries[repeated][places], repeats]), with_itself[places])
    best.offer(entries.first_entries[pairs], scores)
    pairs, scores = best.result()
    if len(unlisted := np.setdiff1d(repeats, pairs[:, 1])):  # a network may score a text higher with its paraphrase
        logger.warning(
            f"The results leave out {counted(len(unlisted), 'exact repeat')}, such as "
            f"{excerpt(entries.texts[unlisted[0]])}: the model scores such a text too low with itself. "
            "Raise --top, or lower --above."
        )
    return pairs, scores


def _by_cosine(matcher: Matcher, index: TextIndex, top: int, above: float) -> tuple[Numbers, Scores]:
    steps = np.linspace(-1, 1, 2001)[:-1]
    too_low = steps[matcher.from_cosines(steps) <= above]
    pairs, cosines = _closest(matcher, index, BestPairs(top, float(too_low.max(initial=-np.inf))))
    return pairs, matcher.from_cosines(cosines)


def _by_scoring(matcher: Matcher, index: TextIndex, top: int, above: float, candidates: int) -> tuple[Numbers, Scores]:
    texts = index.entries.distinct
    if candidates >= (total := math.comb(len(texts), 2)):
        best = BestPairs(top, above)
        for pairs, scores in matcher.scored(texts, all_pairs(len(texts)), total):
            best.offer(pairs, scores)
        return best.result()
    pairs, _ = _closest(matcher, index, BestPairs(candidates))
    order, scores = sharing_texts(pairs), np.empty(len(pairs))
    scores[order] = matcher.scores(texts, pairs[order])
    found = best_first(scores, top)
    found = found[scores[found] > above]
    # If the candidates were enough, those with the least similar vectors bring next to nothing.
    if len(found) and np.mean(found >= 0.8 * len(pairs)) > 0.02:
        logger.warning(
            f"Even the least likely of the {len(pairs):,} candidates hold some of the best pairs, so others were "
            "probably missed. Raise --candidates, or pass --exact."
        )
    return pairs[found], scores[found]


def _closest(matcher: Matcher, index: TextIndex, best: BestPairs) -> tuple[Numbers, Scores]:
    first, texts = index.vectors, index.entries.distinct
    if texts and not matcher.gives(first[0], texts[0], queries=True):  # an encoder with a prompt for queries
        first = matcher.vectors(texts, queries=True)
    with progress(f"Comparing {len(first):,} vectors") as show:
        return closest_pairs(first, index.vectors, best, show)
