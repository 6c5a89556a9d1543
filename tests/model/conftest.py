import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """Threads only slow models of this size, and on a busy machine by a lot."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
