from itertools import combinations, product
from string import ascii_lowercase

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.stats.factorial import aliases, default_size, design, is_plus, terms


def signs(runs, term):
    """The term's column of a design matrix, as a textbook has it."""
    return np.prod([[1 if factor in run else -1 for run in runs] for factor in term], axis=0)


def resolution(factors, runs):
    return next((len(term) for term in terms(factors, len(factors)) if np.ptp(signs(runs, term)) == 0), None)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_few_factors_get_every_combination(count):
    factors = ascii_lowercase[:count]
    every = [run for order in range(count + 1) for run in combinations(factors, order)]
    assert design(factors, default_size(count)) == every


@pytest.mark.parametrize(
    ("count", "size", "best"), [(5, 16, 5), (6, 32, 6), (7, 64, 7), (8, 64, 5), (9, 64, 4), (15, 64, 4)]
)
def test_more_get_a_fraction_of_the_highest_resolution_for_its_size(count, size, best):
    factors = ascii_lowercase[:count]
    assert default_size(count) == size
    assert resolution(factors, design(factors, size)) == best


@given(st.integers(2, 9), st.data())
def test_any_design_is_balanced_and_knows_what_it_confounds(count, data):
    factors, size = ascii_lowercase[:count], 2 ** data.draw(st.integers(count.bit_length(), min(count, 6)))
    runs = design(factors, size)
    assert (len(set(runs)), runs[0]) == (size, ())
    columns = {term: signs(runs, term) for term in terms(factors, count)}
    for term, found in aliases(factors, runs).items():
        assert columns[term].sum() == 0
        assert [is_plus(run, term) for run in runs] == list(columns[term] > 0)
        assert found == [other for other in columns if other != term and columns[term] @ columns[other]]
    assert not any(columns[a,] @ columns[b,] for a, b in product(factors, repeat=2) if a != b)
