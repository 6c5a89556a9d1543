"""The one message for a lack of memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from mpsim.model.memory import is_gpu_memory, memory_shortage

from .errors import UserError

_FOR_A_GPU = "Free some of the GPU's memory, or use the CPU: --device cpu or, in Python, device='cpu'."
_FOR_THE_HOST = "Close other programs, or use a machine with more memory."


class MemoryShortageError(UserError):
    """Memory ran out. Nothing is wrong with the model or the data."""


@contextmanager
def explaining_memory(activity: str, remedy: str = "") -> Iterator[None]:
    """Turn a lack of memory into a message on `activity`, even if the block has taken it for a damaged file.

    Of nested blocks, the innermost speaks. `remedy` comes before the one that every activity has.
    """
    try:
        yield
    except MemoryShortageError:
        raise
    except Exception as error:
        if (shortage := memory_shortage(error)) is None:
            raise
        remedies = " ".join(filter(None, [remedy, _FOR_A_GPU if is_gpu_memory(shortage) else _FOR_THE_HOST]))
        raise MemoryShortageError(f"{activity} ran out of memory: {shortage}. {remedies}") from error
