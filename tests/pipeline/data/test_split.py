import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.split import count_shared, hold_out


def make(labels, first=str):
    rows = range(len(labels))
    return Pairs([f"a{first(row)}" for row in rows], [f"b{row}" for row in rows], np.array(labels, float))


@given(st.lists(st.integers(0, 9), min_size=2, max_size=60), st.floats(0.01, 0.99), st.integers(1, 60))
def test_each_pair_lands_in_one_part_and_neither_is_empty(labels, share, groups):
    pairs = make(labels, lambda row: row % groups)
    kept, held = hold_out(pairs, share)
    assert min(len(kept), len(held)) > 0
    assert sorted([*kept.b, *held.b]) == sorted(pairs.b)


def test_a_rare_class_gets_its_share():
    _, held = hold_out(make([1] * 50 + [0] * 950), 0.1)
    assert (len(held), held.labels.sum()) == (100, 5)


def test_scores_are_held_out_evenly():
    _, held = hold_out(make(np.linspace(0, 5, 500)), 0.1)
    assert np.histogram(held.labels, bins=5, range=(0, 5))[0].tolist() == [10] * 5


def test_pairs_that_share_a_sentence_stay_together():
    kept, held = hold_out(make([0, 1] * 200, lambda row: row // 4), 0.1)
    assert len(held) == 40
    assert not set(kept.a) & set(held.a)


def test_one_big_group_is_split_all_the_same():
    _, held = hold_out(make([0, 1] * 100, lambda row: 0), 0.1)
    assert (len(held), held.labels.sum()) == (20, 10)


def test_the_seed_decides():
    first, again, other = (hold_out(make([0, 1] * 100), 0.1, seed)[1].b for seed in (1, 1, 2))
    assert first == again != other


def test_one_pair_cannot_be_split():
    with pytest.raises(UserError, match="at least two"):
        hold_out(make([1]), 0.1)


def test_shared_pairs_are_counted_in_either_order():
    train, test = Pairs(["A cat", "A dog"], ["A pet", "A pet"]), Pairs(["a  pet", "A cat"], ["A cat", "A dog"])
    assert count_shared(train, test) == 1
    tokenised = Pairs(*([Sentence(text, ()) for text in side] for side in (train.a, train.b)))
    assert count_shared(tokenised, tokenised) == 2
