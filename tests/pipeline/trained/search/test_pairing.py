import itertools
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mpsim.pipeline.trained.search import pairing
from mpsim.pipeline.trained.search.pairing import BestPairs, all_pairs, best_first, closest_pairs, nearest, runs

# Whole numbers, so that products are exact and ties are common.
VECTORS = arrays(np.float32, st.tuples(st.integers(0, 40), st.just(3)), elements=st.integers(-3, 3))
PAIRS = arrays(np.int64, st.tuples(st.integers(0, 60), st.just(2)), elements=st.integers(0, 20))


@given(st.lists(st.integers(0, 5)), st.integers(1, 10))
def test_the_best_come_first_and_ties_in_order(values, count):
    expected = sorted(range(len(values)), key=lambda place: -values[place])[:count]
    assert best_first(np.array(values, float), count).tolist() == expected


@given(VECTORS, st.integers(1, 50), st.sampled_from([-np.inf, 0, 4]))
def test_the_closest_pairs_are_those_of_a_full_sort(first, count, floor):
    second = np.roll(first, 1, axis=1)
    products = {(i, j): first[i] @ second[j] for i, j in itertools.combinations(range(len(first)), 2)}
    with patch.object(pairing, "TILE", 16):
        pairs, values = closest_pairs(first, second, BestPairs(count, floor), lambda share: None)
    assert values.tolist() == sorted((value for value in products.values() if value > floor), reverse=True)[:count]
    assert [products[i, j] for i, j in pairs] == values.tolist()
    assert len(np.unique(pairs, axis=0)) == len(pairs)


@given(VECTORS, VECTORS, st.integers(1, 5))
def test_each_query_gets_its_nearest_texts(queries, texts, count):
    with patch.object(pairing, "TILE", 8):
        found = list(nearest(queries, texts, count))
    for products, (chosen, values) in zip(queries @ texts.T, found, strict=True):
        assert values.tolist() == products[chosen].tolist() == sorted(products, reverse=True)[:count]


@given(st.integers(0, 20), st.integers(1, 7))
def test_the_squares_hold_each_pair_once(count, side):
    found = [tuple(pair) for square in all_pairs(count, side) for pair in square]
    assert sorted(found) == list(itertools.combinations(range(count), 2))


@given(PAIRS, st.integers(2, 10), st.integers(1, 10))
def test_runs_keep_every_pair_within_their_limits(pairs, most_texts, most_pairs):
    found = list(runs(pairs, most_texts, most_pairs))
    assert [pair for run in found for pair in run.tolist()] == pairs.tolist()
    assert all(0 < len(run) <= most_pairs and len(np.unique(run)) <= most_texts for run in found)


def test_pairs_that_share_texts_are_brought_together():
    random = np.random.default_rng(0)
    clusters = random.permutation(200).reshape(20, 10)
    pairs = random.permutation([pair for cluster in clusters for pair in itertools.combinations(cluster, 2)])
    ordered = pairs[pairing.sharing_texts(pairs)]
    assert [len(run) for run in runs(ordered, 10, 1000)] == [45] * 20
