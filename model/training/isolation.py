"""Keep a model's results apart from the rest of its process: from the caller's torch settings, and from other threads.

Each block here leaves the process as it found it. None imports torch: where it is not loaded, it has no state to keep.
"""

import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

_PAUSE_SECONDS = 0.001  # enough for a waiting thread to take the lock


class _Shared:
    """What the threads of one process share."""

    def __init__(self, forked: bool = False) -> None:
        self.forked = forked  # from a process that had loaded torch
        self.training = threading.RLock()
        self.generators = threading.Condition()  # held while the global random generators are seeded
        self.waiting: set[int] = set()  # the threads that wait for `generators`
        self.settings = threading.Lock()  # for the next two
        self.open_blocks = 0  # of `_float32`
        self.restore_settings = ExitStack()


_shared = _Shared()


def _after_fork() -> None:
    """The child has none of the parent's other threads: neither those that held a lock, nor OpenMP's."""
    global _shared
    _shared = _Shared(forked="torch.random" in sys.modules)
    if _shared.forked:
        sys.modules["torch"].set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)


def usable_threads(threads: int) -> int:
    """With more than one, GNU OpenMP would hang in a forked process."""
    return 1 if _shared.forked else threads


class ProcessLock:
    """A lock between threads that is free in a forked child, whoever held it in the parent."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        self._by_process.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *error: object) -> None:
        self._by_process[os.getpid()].release()


@contextmanager
def _holding_generators() -> Iterator[None]:
    """Wait until no other thread uses the global random generators, and keep them for the block. Blocks may nest."""
    shared, thread = _shared, threading.get_ident()
    shared.waiting.add(thread)
    try:
        with shared.generators:
            shared.waiting.discard(thread)
            yield
    finally:
        shared.waiting.discard(thread)


@contextmanager
def one_training() -> Iterator[None]:
    """Trainings take turns: they share the random generators, and the limits on libraries' threads. Blocks may nest."""
    with _shared.training:
        yield


@contextmanager
def training_steps() -> Iterator[Callable[[], None]]:
    """Hold the global random generators for a whole training. Between steps, call the function that it yields.

    That lets in the threads that wait to load a model or to score, which put the generators back as they were.
    """
    shared, thread = _shared, threading.get_ident()

    def give_way() -> None:
        if shared.waiting and threading.get_ident() == thread:
            shared.generators.wait(_PAUSE_SECONDS)

    with one_training(), _holding_generators():
        yield give_way


@contextmanager
def seeded_generators(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch for the block. `seed` is from 0 to 2**63."""
    with _holding_generators(), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch = _loaded_torch()
        if torch:
            gpus = [torch.device(device)] if torch.device(device).type == "cuda" else []
            stack.enter_context(torch.random.fork_rng(gpus))
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(seed)
        yield


@contextmanager
def standard_settings() -> Iterator[None]:
    """Compute in IEEE float32, with gradients on and the CPU as the default device, whatever the caller has set."""
    with ExitStack() as stack:
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        torch = _loaded_torch()
        if torch:
            stack.enter_context(_float32(torch))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            for device_type in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                stack.enter_context(torch.autocast(device_type, enabled=False))
            if torch.get_default_device().type != "cpu":
                stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def _float32(torch: Any) -> Iterator[None]:
    """These settings hold for all threads, so the first block to open changes them, and the last to close restores."""
    shared = _shared
    with shared.settings:
        if not shared.open_blocks:
            _set_float32(torch, shared.restore_settings)
        shared.open_blocks += 1
    try:
        yield
    finally:
        with shared.settings:
            shared.open_blocks -= 1
            if not shared.open_blocks:
                shared.restore_settings.close()


def _set_float32(torch: Any, undo: ExitStack) -> None:
    """cuDNN's default is TF32, whose scores differ from a CPU's."""
    undo.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    cudnn = torch.backends.cudnn
    backends = (cudnn.rnn, cudnn.conv, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
    for backend in backends:
        undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
    # Libraries still read torch's older switches, which raise once they disagree with the newer ones.
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    with suppress(RuntimeError):
        undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        cudnn.allow_tf32 = False
    for backend in backends:
        backend.fp32_precision = "ieee"


def _loaded_torch() -> Any:
    if "torch.random" not in sys.modules:
        return None
    import torch  # waits, if another thread is still importing it

    return torch
