"""Telemetry opt-outs, and changes to the environment or to a library's log that last for one block."""

import atexit
import gc
import logging
import os
import threading
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# The libraries read these as they are imported, and child processes inherit them.
NO_TELEMETRY = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DVC_NO_ANALYTICS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
# Libraries set variables with these prefixes as they are imported or first used.
_OF_LIBRARIES = ("KMP_", "OMP_", "TORCH", "CUDA_MODULE", "NUMBA_", "HF_", "TOKENIZERS_", "RAY_", "MLFLOW_", "_MLFLOW_")

_lock = threading.Lock()
_blocks: dict[object, Mapping[str, str]] = {}  # the changes of each open block, oldest first
_before: dict[str, str] = {}  # the environment when the first of them opened


@contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for the block, and then undo that and what libraries added. Blocks may overlap in threads."""
    block = object()
    with _lock:
        if not _blocks:
            _before.clear()
            _before.update(os.environ)
        _blocks[block] = changes
        os.environ.update(changes)
    try:
        yield
    finally:
        with _lock:
            del _blocks[block]
            wanted = ChainMap(*map(dict, reversed(_blocks.values())), _before)
            added = [name for name in os.environ if name.startswith(_OF_LIBRARIES) and name not in wanted]
            for name in [*changes, *([] if _blocks else added)]:
                if name in wanted:
                    os.environ[name] = wanted[name]
                else:
                    os.environ.pop(name, None)


@contextmanager
def logger_level(name: str, level: int) -> Iterator[None]:
    """Set the level of another library's logger for the block."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)


def collect_garbage_seldom() -> None:
    """For a process of mpsim's own. Importing torch or reading MLflow's runs makes a million objects that all stay."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
