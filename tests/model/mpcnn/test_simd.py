import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.mpcnn.cpu.simd import LANES, load, store, tanh, total


@numba.njit
def tanh_and_sum(x, out):
    summed = 0.0
    for at in range(0, len(x), LANES):
        store(out, at, tanh(load(x, at)))
        summed += total(load(x, at))
    return summed


def test_tanh_is_within_its_stated_bound():
    small = np.geomspace(1e-30, 1, 10_000)
    x = np.concatenate([np.linspace(-12, 12, 2_000_001), small, [1e30, np.inf, -np.inf, np.nan]]).astype(np.float32)
    out = np.empty_like(x)
    tanh_and_sum(x, out)
    np.testing.assert_allclose(out, np.tanh(x.astype(np.float64)), rtol=5e-7, atol=0)


@given(st.integers(0, 5 * LANES))
def test_loads_and_stores_stop_at_the_end_of_their_row(length):
    x, out = np.ones(6 * LANES, np.float32), np.zeros(6 * LANES, np.float32)
    assert tanh_and_sum(x[:length], out[:length]) == length
    assert out[:length].all()
    assert not out[length:].any()
