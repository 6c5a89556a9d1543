"""The counts of launches and bytes, against counts made by hand."""

import pytest
import torch
from torch.nn import functional

pytest.importorskip("triton", reason="needs Triton, which is made for Linux")

from mpsim.model.mpcnn.gpu import jit
from mpsim.model.mpcnn.gpu.work import trace
from mpsim.model.training.optimizer import Optimizer, Weight
from mpsim.model.training.recipe import Recipe

X, Y = torch.empty(100, 10, device="meta"), torch.empty(10, 5, device="meta")  # 4,000 and 200 bytes
ROWS = torch.empty(3, dtype=torch.int64, device="meta")  # 24 bytes

# Each is one launch: a job, and the bytes that it reads and writes.
LAUNCHES = {
    "a product": (lambda: X @ Y, 4200, 2000),
    "into a given tensor": (lambda: torch.mm(X, Y, out=X.new_empty(100, 5)), 4200, 2000),
    "in place": (lambda: X.mul_(2), 4000, 4000),
    "a slice": (lambda: X[:10, :5].exp(), 200, 200),
    "a broadcast": (lambda: X + X[0].expand(100, 10), 4040, 4000),
    "several results": (lambda: X.max(1), 4000, 400 + 800),
    "a list": (lambda: torch.cat([X, Y.T]), 4200, 4200),
    "zeros": (lambda: torch.zeros_like(X), 0, 4000),
    "a copy": (lambda: X[:5].copy_(Y.T), 200, 200),
    "an upload": (lambda: torch.arange(6).to("meta"), 0, 48),
    "a lookup": (lambda: functional.embedding(ROWS, X), 120 + 24, 120),
    "indexing": (lambda: X[ROWS], 120 + 24, 120),
    "a scatter": (lambda: X.index_put((ROWS,), X[:3]), 120 + 24, 120),
    "a scatter that adds": (lambda: X.index_add_(0, ROWS, X[:3]), 2 * 120 + 24, 120),
}


@pytest.mark.parametrize(("job", "read", "written"), LAUNCHES.values(), ids=LAUNCHES)
def test_an_operation_moves_what_it_reads_and_writes(job, read, written):
    assert [launch[1:] for launch in trace(job)] == [(read, written)]


def test_views_allocations_and_the_hosts_work_launch_nothing():
    assert trace(lambda: (X.T, X.view(-1), X.split(7), X.detach(), torch.empty_like(X), torch.ones(3) + 1)) == []


def test_a_kernel_moves_the_tensors_that_it_declares():
    @jit.Kernel
    def example(a: jit.Read, b: jit.Written, c: jit.Updated, size: jit.Size):
        pass

    assert [launch[1:] for launch in trace(lambda: example[1,](X, Y, ROWS, 7))] == [(4000 + 24, 200 + 24)]


def test_the_backward_pass_and_the_optimiser_count():
    weight = torch.empty(10, 5, device="meta", requires_grad=True)
    optimizer = Optimizer({"weight": Weight(weight, 1, 0)}, Recipe())
    launches = trace(lambda: ((X @ weight).sum().backward(), optimizer.step(0.1, 0)))
    assert [launch.name for launch in launches].count("mm") == 2
    assert launches[-1] == ("fused_adam", 4 * 200 + 4, 3 * 200)
