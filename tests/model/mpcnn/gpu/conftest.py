import os

import numpy as np
import pytest
import torch


@pytest.fixture(scope="session")
def device():
    """Where the kernels run: on the card if there is one, and else in Triton's interpreter."""
    pytest.importorskip("triton", reason="needs Triton, which is made for Linux")
    return torch.device("cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda")


@pytest.fixture(autouse=True)
def strict_interpreter(device, monkeypatch):
    """A card forgives much that is a fault. So here a kernel may touch only its own tensors, in the way that it
    declares, and memory starts as NaN or a wild index, which spoils any result that reads it before it is written."""
    if device.type == "cuda":
        return
    from triton.runtime import interpreter

    from mpsim.model.mpcnn.gpu import jit

    builder, launch, allowed = interpreter.interpreter_builder, jit.Kernel.launch, {}
    load, store = builder.create_masked_load, builder.create_masked_store

    def watched_launch(kernel, grid, arguments):
        given = list(zip(kernel.parameters.values(), arguments, strict=True))
        for action, own in (("load", jit.Read), ("store", jit.Written)):
            addresses = [_addresses(tensor) for access, tensor in given if access in (own, jit.Updated)]
            allowed[action] = np.sort(np.concatenate([[-1], *addresses]))
        for access, tensor in given:
            if access is jit.Written:
                tensor.fill_(torch.nan if tensor.is_floating_point() else 2**30)
        launch(kernel, grid, arguments)

    def require(action, pointers, mask):
        touched, own = pointers.data[mask.data.astype(bool)].astype(np.int64), allowed[action]
        assert (own[own.searchsorted(touched, "right") - 1] == touched).all(), f"a {action} outside the tensors"

    def watched_load(pointers, mask, *others):
        require("load", pointers, mask)
        return load(pointers, mask, *others)

    def watched_store(pointers, values, mask, *others):
        require("store", pointers, mask)
        return store(pointers, values, mask, *others)

    monkeypatch.setattr(jit.Kernel, "launch", watched_launch)
    monkeypatch.setattr(builder, "create_masked_load", watched_load)
    monkeypatch.setattr(builder, "create_masked_store", watched_store)
    # Half of the time would go to overflow checks that nothing reads, and to patching what the launch has patched.
    monkeypatch.setattr(builder, "options", interpreter.InterpreterOptions(sanitize_overflow=False))
    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", lambda self, *a, **k: self.rewrite()(*a, **k))


def _addresses(tensor):
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    elements = torch.arange(size).as_strided(tensor.shape, tensor.stride())
    return tensor.data_ptr() + tensor.element_size() * elements.ravel().numpy()
