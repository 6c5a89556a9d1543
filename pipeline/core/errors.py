"""The exception that speaks to the user, and the messages that many places share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from mpsim.model.memory import is_gpu_memory, memory_shortage

from .text import without_controls

_FOR_A_GPU = "Free some of the GPU's memory, or use the CPU: --device cpu or, in Python, device='cpu'."
_FOR_THE_HOST = "Close other programs, or use a machine with more memory."


class UserError(Exception):
    """Something the user can mend. The message says what is wrong, where, and what to do."""

    def __str__(self) -> str:
        return without_controls(super().__str__())  # it may quote a file, and ends up in a terminal


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    names = sorted(set(choices))
    if nearest := difflib.get_close_matches(wrong, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."


def first_line(error: BaseException) -> str:
    """The start of a library's error, to quote inside a sentence."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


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
        shortage = memory_shortage(error)
        if shortage is None:
            raise
        remedies = " ".join(filter(None, [remedy, _FOR_A_GPU if is_gpu_memory(shortage) else _FOR_THE_HOST]))
        raise MemoryShortageError(f"{activity} ran out of memory: {shortage}. {remedies}") from error
