"""The `mpsim` command. Each subcommand parses its arguments and calls one function, which it imports on demand."""

import os
import sys
from typing import NoReturn

import typer

from ..errors import UserError
from ..local import opt_out_of_telemetry
from . import bench, inspect, models, records, stages, studies, workspaces

app = typer.Typer(
    help="Train, sweep and score sentence similarity models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (workspaces, models, inspect, studies, records, stages, bench):
    app.add_typer(group.app)


def main() -> None:
    opt_out_of_telemetry()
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
