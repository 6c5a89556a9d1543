"""Recognise that memory has run out, however a library words it. Importing this module does not import torch."""

import errno
import re

# torch's allocators, the CUDA runtime and driver (which Triton quotes), cuBLAS and cuDNN, and C++.
_WORDING = re.compile(
    r"out[ _]of[ _]memory|can(?:'t|not) allocate memory|not enough memory|_ALLOC(?:ATION)?_FAILED|bad_alloc",
    re.IGNORECASE,
)
_OF_A_GPU = re.compile(r"\b(?:CUDA|CUBLAS|CUDNN|GPU)", re.IGNORECASE)
_SENTENCES = 3  # torch says what was asked for and what is free, and then goes on for a paragraph


def memory_shortage(error: BaseException | None) -> str | None:
    """In brief, what memory was lacking, if that is this error or one that it was raised in place of."""
    if error is None:
        return None
    if cause := memory_shortage(error.__cause__ or (error.__context__ if error.__suppress_context__ else None)):
        return cause
    if not _is_shortage(error):
        return None
    lines = str(error).strip().splitlines() or ["an allocation failed"]
    line = next(filter(_WORDING.search, lines), lines[0])
    return ". ".join(line.split(". ")[:_SENTENCES]).rstrip(".")


def is_gpu_memory(shortage: str) -> bool:
    """Whether what `memory_shortage` describes is a GPU's memory, and not the host's."""
    return bool(_OF_A_GPU.search(shortage)) and "HOST_ALLOCATION" not in shortage


def _is_shortage(error: BaseException) -> bool:
    if isinstance(error, RuntimeError):
        return type(error).__name__ == "OutOfMemoryError" or bool(_WORDING.search(str(error)))
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
