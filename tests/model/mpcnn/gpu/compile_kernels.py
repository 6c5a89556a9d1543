"""Compile the kernels for a compute capability, as their launches on such a card would, and print what was made.

Triton's interpreter must be off, so tests run this in a process of its own.
"""

import json
import sys
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.gpu.jit import Kernel
from mpsim.model.mpcnn.gpu.network import TritonMPCNN
from mpsim.model.training.batching import Batcher, EncodedPairs

# Triton likes to compile anew for a size of 1 or a multiple of 16, and for each alignment of a pointer.
SHAPES = [
    (Architecture(hidden_units=2), (5, 2), (4, 7)),
    (Architecture(hidden_units=2, max_window=1, per_dimension_filters=1, poolings=("max",)), (1,), (1, 0)),
    (Architecture(hidden_units=2, per_dimension_filters=16, distances=False, flatten=True), (32,), (16, 16)),
]


def main(capabilities):
    binaries = defaultdict(set)

    def compile_only(kernel, grid, arguments):
        for device, capability in enumerate(capabilities):
            driver = SimpleNamespace(
                get_current_device=lambda device=device: device,
                get_current_stream=lambda device: 0,
                get_current_target=lambda capability=capability: GPUTarget("cuda", capability, 32),
            )
            triton.runtime.driver.set_active(driver)
            compiled = kernel.function.warmup(*arguments, grid=(1,))
            assert compiled.asm["cubin"]
            assert f".target sm_{capability}" in compiled.asm["ptx"]
            assert "atom." not in compiled.asm["ptx"]
            assert "arith.maxnumf" not in compiled.asm["ttir"]  # which drops a NaN, as the interpreter does not
            assert ("arith.maximumf" in compiled.asm["ttir"]) == kernel.name.endswith("._pool")
            binaries[kernel.name].add(compiled.hash)

    Kernel.launch = compile_only
    for architecture, dims, lengths in SHAPES:
        tables = [torch.zeros(2, dim, requires_grad=True) for dim in dims]
        data = EncodedPairs(np.ones((len(dims), sum(lengths)), int), np.cumsum([0, *lengths]), np.array([[0, 1]]))
        batch = Batcher(data, tables, architecture.max_window).batch(np.arange(1))
        TritonMPCNN(architecture, sum(dims), 2)(batch).sum().backward()
    print(json.dumps({name: len(hashes) for name, hashes in binaries.items()}))


if __name__ == "__main__":
    main([int(capability) for capability in sys.argv[1:]])
