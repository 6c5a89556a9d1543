"""The `mpsim` command. Each subcommand parses its arguments and calls one function, which it imports on demand."""

import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

from mpsim.pipeline.core.environment import NO_TELEMETRY
from mpsim.pipeline.core.errors import UserError

from . import bench, inspect, models, records, stages, studies, workspaces
from .console import show_log

app = typer.Typer(
    help="Train, sweep and score sentence similarity models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (workspaces, models, inspect, studies, records, stages, bench):
    app.add_typer(group.app)


@app.callback()
def _log_level(
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show only results, warnings and errors.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show more of what is going on.")] = False,
) -> None:
    show_log(logging.DEBUG if verbose else logging.WARNING if quiet else logging.INFO)


def main() -> None:
    os.environ.update(NO_TELEMETRY)
    try:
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
