from dataclasses import replace

import numpy as np
import pytest
import torch

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.training.batching import Batcher, EncodedPairs

SMALL = Architecture(per_dimension_filters=2, hidden_units=7)

# The paper's ablations 1 and 2 only narrow the inputs, which the tests vary by themselves.
VARIANTS = {
    "full": {},
    "ablation-3": {"per_dimension_filters": 0},
    "ablation-4": {"poolings": ("max",)},
    "ablation-5": {"max_window": 1},
    "ablation-6": {"distances": False},
    "ablation-7": {"horizontal": False},
    "ablation-8": {"vertical": False},
    "ablation-9": {"flatten": True},
    "few-filters": {"holistic_filters": 3, "infinite_window": "separate"},
    "many-filters": {"holistic_filters": 37, "infinite_window": "separate"},
    "no-infinite": {"holistic_filters": 16, "infinite_window": "none"},
    "wide": {"max_window": 5},
    "mean-only": {"poolings": ("mean",)},
    "reordered": {"poolings": ("mean", "min")},
    "flat-and-bare": {"flatten": True, "distances": False, "holistic_filters": 4},
}


@pytest.fixture(params=VARIANTS.values(), ids=VARIANTS)
def architecture(request):
    return replace(SMALL, **request.param)


@pytest.fixture(scope="session")
def random_pairs():
    """Make pairs over tables of the given widths. The last ones repeat sentences, and pair one with itself."""

    def make(shortest, dims=(5,), lengths=(4, 7, 1, 9, 0, 3, 6, 6), seed=0, device="cpu", dtype=torch.float32):
        random = np.random.default_rng(seed)
        tables = [np.insert(random.uniform(-0.8, 0.8, (30, dim)), 0, 0, axis=0) for dim in dims]
        count = len(lengths)
        pairs = [(i, (i + 1) % count) for i in range(0, count, 2)] + [(count - 1, 0), (0, 0)]
        tokens = random.integers(1, 31, (len(dims), sum(lengths)))
        data = EncodedPairs(tokens, np.cumsum([0, *lengths]), np.array(pairs))
        tensors = [torch.tensor(table, dtype=dtype, device=device, requires_grad=True) for table in tables]
        return data, Batcher(data, tensors, shortest)

    return make
