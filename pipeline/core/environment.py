"""Telemetry opt-outs, and changes to the environment or to a library's log that last for one block."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# The libraries read these as they are imported, and child processes inherit them.
NO_TELEMETRY = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DVC_NO_ANALYTICS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for the block. Afterwards every variable is as it was, whatever libraries set meanwhile."""
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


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
