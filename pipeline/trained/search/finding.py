"""The searches of a list: for the texts that score highest with a query, for its best pairs, and for its clusters."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.reading.table import excerpt
from mpsim.pipeline.data.reading.texts import Texts

from . import pairing
from .clusters import first_of_cluster
from .matcher import Encoded, Matcher, Scorer, all_scores, progress, scored
from .pairing import BestPairs, Found, Numbers, Shortlist, best_first

logger = logging.getLogger(__name__)

MOST_PAIRS = 1_000_000  # that are found, unless `top` asks for more
QUICK_PAIRS = 500_000  # every pair of 1,000 texts, which takes seconds from their vectors
_MOST_GROWTH = 8  # of the candidate pairs, once they are more than `QUICK_PAIRS`
_WATCHED = 100  # the fewest best pairs that tell when to stop: fewer might all come early by chance
_LATE_SHARE = 0.02  # of the best pairs: more in the later half of the candidates means that others lie beyond


class Finder:
    """Searches one list of texts with one model. Unless they come from an index, the texts are encoded on demand."""

    def __init__(self, matcher: Matcher, entries: Texts, encoded: Encoded | None = None) -> None:
        self.entries, self._matcher, self._texts = entries, matcher, entries.distinct
        if encoded is not None:
            self.encoded = encoded

    @cached_property
    def encoded(self) -> Encoded:
        return self._matcher.vectors(self._texts)

    def entries_at(self, chosen: Numbers, prefix: str = "") -> tuple[list[str], dict[str, Numbers | list[str]]]:
        """The texts of some entries, and the columns `position` and, if there are ids, `id`, after the `prefix`."""
        entries, ids = self.entries, self.entries.ids
        positions = [entries.positions[entry] for entry in chosen]
        places: dict[str, Numbers | list[str]] = {f"{prefix}position": np.array(positions, np.int64)}
        if ids is not None:
            places[f"{prefix}id"] = [ids[position] for position in positions]
        return [entries.texts[entry] for entry in chosen], places

    def best_texts(self, queries: Sequence[str], top: int, candidates: int | None) -> list[Found]:
        """For each query its `top` texts, as numbers of distinct texts. Without `candidates`, as many as it takes."""
        matcher, texts = self._matcher, self._texts
        if not matcher.scores_by_vectors and len(texts) <= (candidates or pairing.FEWEST):
            matcher.warn_of_unknown([*queries, *texts])
            return _best_of_all(matcher.text_scorer(queries, texts), len(queries), len(texts), top)
        vectors, asked = self.encoded.directions, matcher.vectors(queries, queries=True)
        if matcher.scores_by_cosine:
            closest = pairing.nearest(asked.directions, vectors, top)
            return [(found, matcher.from_cosines(cosines)) for found, cosines in closest]
        if matcher.scores_by_vectors:
            return _best_of_all(matcher.vector_scorer(asked, self.encoded), len(queries), len(texts), top)
        shortlists = [Shortlist(query, vectors, top, candidates) for query in asked.directions]
        while True:
            groups = [_with_query(query, shortlist.next_round()) for query, shortlist in enumerate(shortlists)]
            total = sum(map(len, groups))
            if not total:
                return [shortlist.best() for shortlist in shortlists]
            for pairs, scores in scored(matcher.text_scorer(queries, texts), groups, total):
                shortlists[pairs[0, 0]].add(pairs[:, 1], scores)

    def duplicates(self, top: int | None, above: float, candidates: int | None, *, if_likeliest: bool) -> Found:
        """Pairs of entries: the exact repeats, and then the best pairs of different texts that score `above`.

        The repeats don't compete by their scores, since a network may score a text higher with its paraphrase.
        With `if_likeliest`, a pair counts only if the matcher's class is its likeliest.
        """
        limit = top or MOST_PAIRS
        pairs, scores = self._repeats()
        if len(pairs) > limit:
            left_out, example = counted(len(pairs) - limit, "exact repeat"), self.entries.texts[pairs[limit, 0]]
            logger.warning(f"The results leave out {left_out}, such as {excerpt(example)}. Raise --top.")
        elif len(pairs) < limit:
            budget = self._budget(top, candidates)
            others, their_scores = self._best_pairs(limit - len(pairs), above, budget, if_likeliest)
            pairs = np.concatenate([pairs, self.entries.first_entries[others]])
            scores = np.append(scores, their_scores)
        if top is None and len(pairs) >= limit:
            logger.warning(f"These are only the best {limit:,} pairs. Raise --above or, for more of them, --top.")
        return pairs[:limit], scores[:limit]

    def clusters(self, above: float, candidates: int | None, *, if_likeliest: bool) -> Numbers:
        """For each distinct text, the first one of its cluster. The arguments say what a duplicate is, as above."""
        links, _ = self._best_pairs(MOST_PAIRS, above, self._budget(None, candidates), if_likeliest)
        unreadable = self._matcher.unreadable(self._texts, np.unique(links))
        if len(unreadable):
            count, example = counted(len(unreadable), "text"), excerpt(self._texts[unreadable[0]])
            logger.warning(f"The encoder can't read {count}, such as {example}, so only exact repeats join them.")
        firsts = first_of_cluster(len(self._texts), links[~np.isin(links, unreadable).any(axis=1)])
        if len(links) < MOST_PAIRS:
            return firsts
        # A few huge clusters have crowded out the other links, so go on with one text for each cluster.
        kept, joined = np.setdiff1d(firsts, unreadable), np.arange(len(firsts))
        texts = Texts([self._texts[number] for number in kept], kept.tolist())
        rest = Finder(self._matcher, texts, Encoded(*(each[kept] for each in self.encoded)))
        joined[kept] = kept[rest.clusters(above, candidates, if_likeliest=if_likeliest)]
        return joined[firsts]

    def _best_pairs(self, top: int, above: float, budget: tuple[int, int], if_likeliest: bool) -> Found:
        best = BestPairs(top, above)
        for found in self._scored_pairs(top, above, budget, if_likeliest):
            best.offer(*found)
        return best.result()

    def _repeats(self) -> Found:
        """Each repeat with its first occurrence. Paired with each other, 1,000 copies would make 500,000 pairs."""
        entries = self.entries
        later = np.setdiff1d(np.arange(len(entries)), entries.first_entries)
        repeated, places = np.unique(entries.numbers[later], return_inverse=True)
        score = self._matcher.text_scorer(self._texts, self._texts)
        scores = all_scores(score, np.column_stack([repeated, repeated]))[places]
        pairs = np.column_stack([entries.first_entries[repeated][places], later])
        order = best_first(scores, len(scores))
        return pairs[order], scores[order]

    def _budget(self, top: int | None, candidates: int | None) -> tuple[int, int]:
        """The least and the most pairs to score. The few best pairs of a very long list need 100,000 to begin with."""
        count = len(self._texts)
        if candidates:
            return count * candidates, count * candidates
        least = 8 * count if top is None else max(min(8 * count, 100_000), 20 * top)
        least = max(least, QUICK_PAIRS if self._matcher.scores_by_vectors else 5000)
        return least, max(_MOST_GROWTH * least, QUICK_PAIRS)

    def _scored_pairs(self, top: int, above: float, budget: tuple[int, int], if_likeliest: bool) -> Iterator[Found]:
        """Pairs of different texts with their scores, among which the `top` ones `above` a score should be."""
        matcher, texts, (least, most) = self._matcher, self._texts, budget
        first, second = self._as_queries(), self.encoded
        if matcher.scores_by_cosine:
            steps = np.linspace(-1, 1, 2001)[:-1]
            too_low = steps[matcher.from_cosines(steps) <= above].max(initial=-np.inf)
            pairs, cosines = _closest(first, second, BestPairs(top, float(too_low)))
            yield pairs, matcher.from_cosines(cosines)
            return
        if matcher.scores_by_vectors:
            score = matcher.vector_scorer(first, second, if_likeliest=if_likeliest)
        else:
            score = matcher.text_scorer(texts, texts, if_likeliest=if_likeliest)
        total = math.comb(len(texts), 2)
        if least >= total:
            yield from scored(score, pairing.all_pairs(len(texts)), total)
        else:
            candidates, _ = _closest(first, second, BestPairs(most))
            yield from _until_enough(score, candidates, least, top, above, total)

    def _as_queries(self) -> Encoded:
        """The texts' vectors as the first sentences of pairs. They differ where an encoder has a prompt for queries."""
        if self._texts and not self._matcher.reproduces(self.encoded.directions[0], self._texts[0], queries=True):
            return self._matcher.vectors(self._texts, queries=True)
        return self.encoded


def _closest(first: Encoded, second: Encoded, best: BestPairs) -> Found:
    with progress(f"Comparing {len(first.directions):,} vectors") as show:
        return pairing.closest_pairs(first.directions, second.directions, best, show)


def _best_of_all(score: Scorer, queries: int, texts: int, top: int) -> list[Found]:
    """Score each of so many `queries` with each of so many `texts`, and keep its `top` ones."""
    groups = (_with_query(query, np.arange(texts)) for query in range(queries))
    best = [BestPairs(top) for _ in range(queries)]
    for pairs, scores in scored(score, groups, queries * texts):
        best[pairs[0, 0]].offer(pairs, scores)
    return [(pairs[:, 1], scores) for pairs, scores in map(BestPairs.result, best)]


def _until_enough(
    score: Scorer, candidates: Numbers, least: int, top: int, above: float, total: int
) -> Iterator[Found]:
    """Score the `least` first candidates, and double their number until the later half brings next to nothing."""
    scores = np.empty(0)
    while len(scores) < len(candidates):
        pairs = candidates[len(scores) : max(least, 2 * len(scores))]
        order, added = pairing.sharing_texts(pairs), np.empty(len(pairs))
        added[order] = all_scores(score, pairs[order])
        yield pairs, added
        scores = np.append(scores, added)
        best = best_first(scores, max(top, _WATCHED))
        best = best[scores[best] > above]
        if np.count_nonzero(best >= len(scores) / 2) <= _LATE_SHARE * len(best):
            return
    if len(candidates) < total:
        logger.warning(
            f"Even the least likely of the {len(candidates):,} candidates hold some of the best pairs, so others were "
            "probably missed. Raise --candidates, or pass --exact."
        )


def _with_query(query: int, texts: Numbers) -> Numbers:
    return np.column_stack([np.full(len(texts), query), texts])
