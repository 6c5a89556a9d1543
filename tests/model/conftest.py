import os

import pytest
import torch

# Without a card, the GPU kernels run in Triton's interpreter. Triton reads this once, and torch may import it any time.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def one_thread():
    """Threads only slow models of this size, and on a busy machine by a lot."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
