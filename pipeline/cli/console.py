"""How the library's log looks on the command line. It goes to standard error: standard output is for results."""

import logging

from rich.console import Console

from mpsim.pipeline.core.progress import Bars

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            _console.print(f"Warning: {self.format(record)}", style="yellow")
        else:
            _console.print(self.format(record), style="dim" if record.levelno < logging.INFO else None)


_handler = _Handler()


def show_log(level: int) -> None:
    logger = logging.getLogger("mpsim")
    logger.setLevel(level)
    logger.addHandler(_handler)
    Bars.terminal = _console if _console.is_interactive and level <= logging.INFO else None
