"""The kernels' matrix products against numpy's, at sizes beyond their blocks."""

import numpy as np
import pytest
import scipy.sparse
import torch

from mpsim.model.mpcnn.cpu.buffers import Buffers
from mpsim.model.mpcnn.cpu.sparse import Sparse
from mpsim.model.mpcnn.cpu.tiles import FEW_ROWS, multiply


@pytest.fixture(params=[1, 3], ids="{} threads".format, autouse=True)
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def assert_fills_a_view(product, expected):
    """`product(out, accumulate)` overwrites or adds, and leaves the columns beside `out` alone."""
    for accumulate in (False, True):
        wider = np.ones((len(expected), expected.shape[1] + 20), np.float32)
        product(wider[:, 3:-17], accumulate)
        np.testing.assert_allclose(
            wider, np.pad(expected + accumulate, [(0, 0), (3, 17)], constant_values=1), atol=1e-3
        )


@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (7, 385, 16), (23, 800, 405), (60, 390, 33)])
def test_a_dense_product(orders, rows, depth, columns):
    random = np.random.default_rng(0)
    a = random.normal(size=(rows, depth)).astype(np.float32, order=orders[0])
    b = random.normal(size=(depth, columns)).astype(np.float32, order=orders[1])
    assert_fills_a_view(lambda out, accumulate: multiply(Buffers(), a, b, out, accumulate), a @ b)


def test_few_rows_round_as_they_do_among_many():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(FEW_ROWS + 1, 525)).astype(np.float32), random.normal(size=(37, 525)).astype(np.float32)
    many, few = np.empty((len(a), 37), np.float32), np.empty((FEW_ROWS, 37), np.float32)
    multiply(Buffers(), a, b.T, many)
    multiply(Buffers(), a[:-1], b.T, few)
    np.testing.assert_array_equal(few, many[:-1])


@pytest.mark.parametrize("columns", [1, 16, 17, 64, 80, 81, 325])
@pytest.mark.parametrize("density", [0, 0.1])
def test_a_sparse_product_and_that_of_its_transpose(columns, density):
    random, buffers = np.random.default_rng(0), Buffers()
    matrix = (random.normal(size=(40, 13)) * (random.random((40, 13)) < density)).astype(np.float32)
    rows = scipy.sparse.csr_array(matrix)
    sparse = Sparse(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data)
    left, right = (random.normal(size=(size, columns)).astype(np.float32) for size in matrix.shape)
    assert_fills_a_view(lambda *options: sparse.multiply(buffers, right, *options), matrix @ right)
    transposed = sparse.transposed(buffers, 13)
    assert_fills_a_view(lambda *options: transposed.multiply(buffers, left, *options), matrix.T @ left)
