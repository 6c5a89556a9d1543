"""The two searches: the texts that score highest with a query, and the pairs of texts that score highest."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.reading.log import excerpt
from mpsim.pipeline.data.reading.texts import Texts

from .index import TextIndex
from .matcher import Encoded, Matcher, Scorer, all_scores, progress, scored
from .pairing import BestPairs, Numbers, Scores, Shortlist, all_pairs, best_first, closest_pairs, nearest, sharing_texts

logger = logging.getLogger(__name__)

Found = tuple[Numbers, Scores]  # texts or pairs, best first, and their scores

QUICK_PAIRS = 500_000  # every pair of 1,000 texts, which takes seconds from their vectors
_MOST_GROWTH = 8  # of the candidate pairs, once they are more than `QUICK_PAIRS`
_WATCHED = 100  # the fewest best pairs that tell when to stop: fewer might all come early by chance
_LATE_SHARE = 0.02  # of the best pairs: more in the later half of the candidates means that others lie beyond


class Wanted(NamedTuple):
    """Which pairs to find: the `top` ones that score `above`. With `if_likeliest`, only those of the class `by`."""

    top: int
    above: float = -math.inf
    if_likeliest: bool = False


class Budget(NamedTuple):
    """How many pairs to score: `least`, and more as long as they bring results, up to `most`."""

    least: int
    most: int


def usual_budget(matcher: Matcher, texts: int, top: int | None) -> Budget:
    """The few best pairs of a very long list need no more than 100,000 candidates to begin with."""
    least = max(8 * texts if top is None else min(8 * texts, 100_000), 20 * (top or 0), 5000)
    if matcher.scores_by_vectors:
        least = max(least, QUICK_PAIRS)
    return Budget(least, max(_MOST_GROWTH * least, QUICK_PAIRS))


def best_texts(
    matcher: Matcher, queries: Sequence[str], index: TextIndex, top: int, candidates: int | None
) -> list[Found]:
    """For each query its `top` texts, as numbers of distinct texts. Without `candidates`, as many as it takes."""
    asked, texts = matcher.vectors(queries, queries=True), index.entries.distinct
    if matcher.scores_by_cosine:
        closest = nearest(asked.directions, index.vectors, top)
        return [(found, matcher.from_cosines(cosines)) for found, cosines in closest]
    if matcher.scores_by_vectors:
        return best_of_all(matcher.vector_scorer(asked, index.encoded), len(queries), len(texts), top)
    score = matcher.text_scorer(queries, texts)
    shortlists = [Shortlist(query, index.vectors, top, candidates) for query in asked.directions]
    while True:
        groups = [_with_query(query, shortlist.next_round()) for query, shortlist in enumerate(shortlists)]
        total = sum(map(len, groups))
        if not total:
            return [shortlist.best() for shortlist in shortlists]
        for pairs, scores in scored(score, groups, total):
            shortlists[pairs[0, 0]].add(pairs[:, 1], scores)


def best_of_all(score: Scorer, queries: int, texts: int, top: int) -> list[Found]:
    """As `best_texts`, by scoring every query with every text. `queries` and `texts` are their counts."""
    groups = (_with_query(query, np.arange(texts)) for query in range(queries))
    best = [BestPairs(top) for _ in range(queries)]
    for pairs, scores in scored(score, groups, queries * texts):
        best[pairs[0, 0]].offer(pairs, scores)
    return [(pairs[:, 1], scores) for pairs, scores in map(BestPairs.result, best)]


def best_pairs(matcher: Matcher, index: TextIndex, wanted: Wanted, budget: Budget) -> Found:
    """Pairs of entries: the exact repeats, and then the wanted pairs of different texts.

    The repeats don't compete by their scores, since a network may score a text higher with its paraphrase.
    """
    pairs, scores = _repeats(matcher, index.entries)
    room = wanted.top - len(pairs)
    if room < 0:
        example = excerpt(index.entries.texts[pairs[wanted.top, 0]])
        logger.warning(f"The results leave out {counted(-room, 'exact repeat')}, such as {example}. Raise --top.")
    if room <= 0:
        return pairs[: wanted.top], scores[: wanted.top]
    others, their_scores = _different_texts(matcher, index, wanted._replace(top=room), budget)
    return np.concatenate([pairs, others]), np.append(scores, their_scores)


def _repeats(matcher: Matcher, entries: Texts) -> Found:
    """Each repeat of a text with its first occurrence, as pairs of entries.

    Pairing the repeats with each other too would make half a million pairs of a thousand copies.
    """
    later = np.setdiff1d(np.arange(len(entries)), entries.first_entries)
    repeated, places = np.unique(entries.numbers[later], return_inverse=True)
    score = matcher.text_scorer(entries.distinct, entries.distinct)
    scores = all_scores(score, np.column_stack([repeated, repeated]))[places]
    pairs = np.column_stack([entries.first_entries[repeated][places], later])
    order = best_first(scores, len(scores))
    return pairs[order], scores[order]


def _different_texts(matcher: Matcher, index: TextIndex, wanted: Wanted, budget: Budget) -> Found:
    texts, best = index.entries.distinct, BestPairs(wanted.top, wanted.above)
    total = math.comb(len(texts), 2)
    if matcher.scores_by_cosine:
        steps = np.linspace(-1, 1, 2001)[:-1]
        too_low = steps[matcher.from_cosines(steps) <= wanted.above].max(initial=-np.inf)
        pairs, cosines = _closest(_as_queries(matcher, index), index, BestPairs(wanted.top, float(too_low)))
        best.offer(pairs, matcher.from_cosines(cosines))
    else:
        first = _as_queries(matcher, index)
        if matcher.scores_by_vectors:
            score = matcher.vector_scorer(first, index.encoded, if_likeliest=wanted.if_likeliest)
        else:
            score = matcher.text_scorer(texts, texts, if_likeliest=wanted.if_likeliest)
        if budget.least >= total:
            found = scored(score, all_pairs(len(texts)), total)
        else:
            candidates, _ = _closest(first, index, BestPairs(budget.most))
            found = _until_enough(score, candidates, budget.least, wanted, total)
        for pairs, scores in found:
            best.offer(pairs, scores)
    pairs, scores = best.result()
    return index.entries.first_entries[pairs], scores


def _until_enough(score: Scorer, candidates: Numbers, least: int, wanted: Wanted, total: int) -> Iterator[Found]:
    """Score the `least` first candidates, and double their number until the later half brings next to nothing."""
    scores = np.empty(0)
    while len(scores) < len(candidates):
        pairs = candidates[len(scores) : max(least, 2 * len(scores))]
        order, added = sharing_texts(pairs), np.empty(len(pairs))
        added[order] = all_scores(score, pairs[order])
        yield pairs, added
        scores = np.append(scores, added)
        best = best_first(scores, max(wanted.top, _WATCHED))
        best = best[scores[best] > wanted.above]
        if np.count_nonzero(best >= len(scores) / 2) <= _LATE_SHARE * len(best):
            return
    if len(candidates) < total:
        logger.warning(
            f"Even the least likely of the {len(candidates):,} candidates hold some of the best pairs, so others were "
            "probably missed. Raise --candidates, or pass --exact."
        )


def _as_queries(matcher: Matcher, index: TextIndex) -> Encoded:
    """The texts' vectors as the first sentences of pairs. They differ where an encoder has a prompt for queries."""
    texts = index.entries.distinct
    if texts and not matcher.gives(index.vectors[0], texts[0], queries=True):
        return matcher.vectors(texts, queries=True)
    return index.encoded


def _closest(first: Encoded, index: TextIndex, best: BestPairs) -> Found:
    with progress(f"Comparing {len(index.vectors):,} vectors") as show:
        return closest_pairs(first.directions, index.vectors, best, show)


def _with_query(query: int, texts: Numbers) -> Numbers:
    return np.column_stack([np.full(len(texts), query), texts])
