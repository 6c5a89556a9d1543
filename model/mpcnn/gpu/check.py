"""The kernels against the plain model, on one small batch, before they are trusted with a card."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...training.batching import Batcher, EncodedPairs
from ..architecture import Architecture
from ..plain import MPCNN
from .network import TritonMPCNN

TOLERANCE = 1e-3

# Every architecture runs the same compiled kernels. This one takes each pooling through all of them.
_ARCHITECTURE = Architecture(max_window=2, per_dimension_filters=2, hidden_units=8, update_embeddings=True)
_DIMS, _LENGTHS, _WORDS = (100, 31), (18, 0, 1, 5), 12  # more than a block of columns, and than a tile of tokens

Tables = Sequence[NDArray[np.float32]]


def check(device: torch.device) -> None:
    """Raise ArithmeticError unless the outputs and every gradient on this device are the plain model's on the CPU."""
    random = np.random.default_rng(0)
    tables = [np.insert(random.uniform(-1, 1, (_WORDS, dim)), 0, 0, axis=0).astype(np.float32) for dim in _DIMS]
    tokens = random.integers(1, _WORDS + 1, (len(_DIMS), sum(_LENGTHS)))
    pairs = EncodedPairs(tokens, np.cumsum([0, *_LENGTHS]), np.array([[0, 1], [2, 3]]))
    for name, error in differences(_ARCHITECTURE, pairs, tables, device).items():
        if not error <= TOLERANCE:
            raise ArithmeticError(f"{name} differs from the plain model's by {error:.1%}")


def differences(
    architecture: Architecture, pairs: EncodedPairs, tables: Tables, device: torch.device
) -> dict[str, float]:
    """For the output and each gradient, the kernels' largest error, as a share of the plain model's largest value."""
    plain = outputs_and_gradients(MPCNN, architecture, pairs, tables, torch.device("cpu"))
    fused = outputs_and_gradients(TritonMPCNN, architecture, pairs, tables, device)
    return {name: float((fused[name] - each).abs().max() / each.abs().max()) for name, each in plain.items()}


@torch.inference_mode(False)  # which turns gradients on, whatever the caller that loads a model has set
def outputs_and_gradients(
    form: type[MPCNN], architecture: Architecture, pairs: EncodedPairs, tables: Tables, device: torch.device
) -> dict[str, Tensor]:
    """Of a network with fixed first weights, on all these pairs. It leaves torch's random state as it is."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        network = form(architecture, sum(table.shape[1] for table in tables), 3).to(device)
        d_outputs = torch.randn(len(pairs), 3).to(device)
    vectors = [torch.tensor(table, device=device, requires_grad=architecture.update_embeddings) for table in tables]
    trained = {f"table {number}": table for number, table in enumerate(vectors) if table.requires_grad}
    weights = {name: each for name, each in network.named_parameters() if each.requires_grad} | trained
    outputs = network(Batcher(pairs, vectors, network.shortest).batch(np.arange(len(pairs))))
    gradients = zip(weights, torch.autograd.grad(outputs, list(weights.values()), d_outputs), strict=True)
    return {"the output": outputs.detach().cpu()} | {f"the gradient of {name}": each.cpu() for name, each in gradients}
