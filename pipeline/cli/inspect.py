"""Show how a file of pairs is read."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .read_flags import with_read_flags

if TYPE_CHECKING:
    from mpsim.pipeline.data.reading import ReadOptions

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
@with_read_flags
def inspect(
    file: Annotated[Path, typer.Argument(help="A file of pairs, a Castor folder, or - for standard input.")],
    read: "ReadOptions",
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print every pair as a line of JSON instead.")] = False,
) -> None:
    """Show how a file of pairs is read."""
    from mpsim.pipeline.data.reading import read_pairs
    from mpsim.pipeline.data.reading.inspection import as_json_lines, describe

    reading = read_pairs(file, read, need_labels=False)
    for note in reading.log.notes:
        logger.warning(note)
    for line in as_json_lines(reading) if jsonl else describe(reading):
        print(line)
