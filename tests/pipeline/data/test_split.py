from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.split import fold_numbers, hold_out, shared_rows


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


def test_the_same_pairs_are_held_out_every_time():
    first, again = (hold_out(make([0, 1] * 100), 0.1)[1].b for _ in range(2))
    assert first == again


def test_one_pair_cannot_be_split():
    with pytest.raises(UserError, match="at least two"):
        hold_out(make([1]), 0.1)


def test_shared_pairs_are_counted_in_either_order():
    train, test = Pairs(["A cat", "A dog"], ["A pet", "A pet"]), Pairs(["a  pet", "A cat"], ["A cat", "A dog"])
    assert shared_rows(train, test) == [0]
    assert shared_rows(train, test, ordered=True) == []
    tokenised = Pairs(*([Sentence(text, ()) for text in side] for side in (train.a, train.b)))
    assert shared_rows(tokenised, tokenised) == [0, 1]


SPELLINGS = st.sampled_from([str, str.upper, str.lower, str.swapcase, str.title, " {}\u200b ".format])


@st.composite
def with_copies(draw):
    """Pairs that repeat in any order, case and label, and for each the number of the pair that it is a copy of."""
    stems = draw(st.lists(st.text(st.characters(categories=["L"]), max_size=3), min_size=3, max_size=30))
    sentences = st.sampled_from(range(len(stems)))
    distinct = draw(st.lists(st.frozensets(sentences, min_size=1, max_size=2), min_size=2, max_size=30, unique=True))
    originals = draw(st.permutations([*range(len(distinct)), *draw(st.lists(st.integers(0, len(distinct) - 1)))]))
    sides = [draw(st.permutations([min(distinct[number]), max(distinct[number])])) for number in originals]
    a, b = ([draw(SPELLINGS)(f"{stems[pair[side]]} {pair[side]}") for pair in sides] for side in (0, 1))
    return Pairs(a, b, np.array([draw(st.integers(0, 5)) for _ in originals], float)), np.array(originals)


@given(with_copies(), st.integers(2, 5))
def test_no_pair_lies_on_both_sides_of_a_fold_in_either_order_or_letter_case(drawn, count):
    pairs, originals = drawn
    assume(len(set(originals)) >= 2 * count)
    folds = fold_numbers(pairs, count)
    assert set(folds) == set(range(count))
    for fold in range(count):
        assert not set(originals[folds == fold]) & set(originals[folds != fold])


@given(with_copies(), st.floats(0.01, 0.99))
def test_no_pair_lies_in_both_training_and_dev_data(drawn, share):
    pairs, originals = drawn
    original_of = dict(zip(zip(pairs.a, pairs.b, strict=True), originals, strict=True))
    kept, held = ({original_of[pair] for pair in zip(part.a, part.b, strict=True)} for part in hold_out(pairs, share))
    assert kept
    assert held
    assert not kept & held


def test_pairs_that_share_a_sentence_share_a_fold_and_the_folds_are_even():
    pairs = make([0, 1] * 150, lambda row: row if row > 200 else row // 7)
    folds = fold_numbers(pairs, 3)
    assert len(set(zip(pairs.a, folds, strict=True))) == len(set(pairs.a))
    assert np.bincount(folds).tolist() == [100] * 3
    assert np.abs(np.bincount(folds, pairs.gold) - 50).max() <= 2


def test_a_sentence_that_every_pair_has_is_shared_by_folds_with_both_classes():
    pairs = make([0] * 100 + [1] * 100, lambda row: 0)
    folds = fold_numbers(pairs, 4)
    assert np.bincount(folds).tolist() == [50] * 4
    assert np.bincount(folds, pairs.gold).min() > 15


@given(st.lists(st.integers(0, 5), min_size=10, max_size=60), st.integers(2, 5))
def test_unlinked_pairs_keep_the_folds_of_the_first_release(labels, count):
    by_label = np.lexsort((np.random.RandomState(0).permutation(len(labels)), labels))
    assert fold_numbers(make(labels), count)[by_label].tolist() == [row % count for row in range(len(labels))]


def test_copies_of_too_few_pairs_make_no_folds():
    with pytest.raises(UserError, match="2 different pairs are too few for 3 folds"):
        fold_numbers(make([0, 1]).take([0, 1] * 10), 3)


def grouped(rows):
    groups, labels = zip(*rows, strict=True)
    return replace(make(labels), groups=[f"q{group}" for group in groups])


in_groups = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 1)), min_size=2, max_size=60).map(grouped)


@given(in_groups, st.floats(0.01, 0.99))
def test_a_group_is_held_out_whole(pairs, share):
    assume(len(set(pairs.groups)) > 1)
    kept, held = hold_out(pairs, share)
    assert min(len(kept), len(held)) > 0
    assert sorted([*kept.b, *held.b]) == sorted(pairs.b)
    assert set(kept.groups).isdisjoint(held.groups)


@given(in_groups, st.integers(2, 5))
def test_folds_have_whole_groups_and_like_numbers_of_them(pairs, count):
    assume(len(set(pairs.groups)) >= count)
    placed = set(zip(pairs.groups, fold_numbers(pairs, count), strict=True))
    assert len(placed) == len(set(pairs.groups))
    assert np.ptp(np.bincount([fold for _, fold in placed], minlength=count)) <= 1


def test_groups_that_repeat_a_pair_count_as_one():
    pairs = Pairs(["Why?", "Why?", "why?", "why?"], ["So.", "No.", "So.", "Oh."], np.array([1.0, 0, 1, 0]), "aabb")
    with pytest.raises(UserError, match="Too few groups"):
        hold_out(pairs, 0.5)
    with pytest.raises(UserError, match="1 different groups are too few for 2 folds"):
        fold_numbers(pairs, 2)


def test_a_question_with_two_ids_stays_on_one_side():
    rows = [(f"Question {row // 4}?", f"Answer {row}.", str(row // 2)) for row in range(80)]
    questions, answers, groups = zip(*rows, strict=True)
    kept, held = hold_out(Pairs(questions, answers, np.arange(80.0) % 2, groups), 0.3)
    assert len(held) == 24
    assert set(kept.a).isdisjoint(held.a)
