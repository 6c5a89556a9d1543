"""How the library's log looks on the command line. It goes to standard error: standard output is for results."""

import logging
from typing import Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperGroup

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import without_controls

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    """Prints the log on the console, with warnings marked."""

    def emit(self, record: logging.LogRecord) -> None:
        message = without_controls(self.format(record))
        if record.levelno >= logging.WARNING:
            _console.print(f"Warning: {message}", style="yellow")
        else:
            _console.print(message, style="dim" if record.levelno < logging.INFO else None)


_handler = _Handler()


def show_log(level: int) -> None:
    logger = logging.getLogger("mpsim")
    logger.setLevel(level)
    logger.addHandler(_handler)
    Bars.terminal = _console if _console.is_interactive and level <= logging.INFO else None


def _level_flag(name: str, level: int, description: str) -> Any:
    def set_level(given: bool) -> None:
        if given:
            show_log(level)

    return typer.Option(
        f"--{name}", envvar=f"MPSIM_{name.upper()}", callback=set_level, expose_value=False, help=description
    )


def verbosity(
    quiet: Annotated[bool, _level_flag("quiet", logging.WARNING, "Show only results, warnings and errors.")] = False,
    verbose: Annotated[bool, _level_flag("verbose", logging.DEBUG, "Show more of what is going on.")] = False,
) -> None:
    pass


class WithVerbosity(TyperGroup):
    """Commands that take the flags of `verbosity` before their name or after it."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        show_log(logging.INFO)
        for command in self.commands.values():
            command.params += self.params
        return super().main(*arguments, **options)
