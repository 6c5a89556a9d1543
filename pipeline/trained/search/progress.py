"""The progress of one long step."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import duration

logger = logging.getLogger(__name__)

QUIET_SECONDS, LOG_SECONDS = 1.0, 10.0


@contextmanager
def progress(activity: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to tell the share that is done. A long step gets a bar on a terminal, or else log lines."""
    started = logged = time.monotonic()
    bars: Bars | None = None

    def show(share: float) -> None:
        nonlocal bars, logged
        if (now := time.monotonic()) < started + QUIET_SECONDS or not 0 < share < 1:
            return
        left = f"about {duration((now - started) * (1 - share) / share)} left"
        bars = bars or stack.enter_context(Bars())
        bars.show([(f"{activity}, {left}", share)])
        if not bars.visible and now >= logged + LOG_SECONDS:
            logger.info(f"{activity}: {share:.0%} done; {left}.")
            logged = now

    with ExitStack() as stack:
        yield show
