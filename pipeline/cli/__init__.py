"""The `mpsim` command. Each subcommand parses its arguments and calls one function, which it imports on demand."""

import os
import sys
from typing import NoReturn

import typer

from mpsim.pipeline.core.environment import NO_TELEMETRY, collect_garbage_seldom
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.systems.user_errors import blaming_user_code

from . import analysis, bench, inspect, models, records, search, stages, studies, tune, workspaces
from .console import WithVerbosity, verbosity

app = typer.Typer(
    cls=WithVerbosity,
    callback=verbosity,
    help="Train, sweep and score sentence similarity models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (workspaces, models, search, tune, inspect, studies, records, analysis, stages, bench):
    app.add_typer(group.app)


def main() -> None:
    os.environ.update(NO_TELEMETRY)
    collect_garbage_seldom()
    try:
        with blaming_user_code(), explaining_memory("The command"):
            app()
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno is None:
            raise
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _fail(f"{place}{error.strerror}.")


def _fail(message: str) -> NoReturn:
    sys.exit(f"Error: {message}")
