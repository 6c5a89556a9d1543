"""A pytest plugin with the one way to ask for a GPU. It needs nothing of mpsim, so it loads on a bare GPU machine."""

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cuda" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(scope="session")
def cuda():
    """The name of a real GPU. A test that takes it is marked `gpu`, and skips without one."""
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return "cuda"
