"""The commands that search a list of texts with one model."""

import json
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mpsim.pipeline.api import models
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import csv_cell, csv_writer, one_line, printable, table, without_controls

from .models import Device, Model, Threads, TrustCode
from .read_flags import with_table_flags

if TYPE_CHECKING:
    import pandas as pd

    from mpsim.pipeline.data.reading import ReadOptions

logger = logging.getLogger(__name__)

app = typer.Typer()

Texts = Annotated[
    Path,
    typer.Argument(metavar="TEXTS", help="One text a line, a table, or what `mpsim index` wrote. - is standard input."),
]
Column = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column: a name, or a number from 1.")]
IdColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of ids, to print with each text.")]
Exact = Annotated[bool, typer.Option("--exact", help="Score every pair, not just the candidates.")]
By = Annotated[str | None, typer.Option(metavar="CLASS", help="For a model of classes, the one to rank by.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print a CSV file.")]
JsonLines = Annotated[bool, typer.Option("--jsonl", help="Print a JSON object a line.")]


@app.command()
@with_table_flags
def search(
    model: Model,
    texts: Texts,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A sentence, in quotes.")],
    read: "ReadOptions",
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many texts to print.")] = 10,
    candidates: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Texts to score. By default as many as it takes.")
    ] = None,
    exact: Exact = False,
    by: By = None,
    as_csv: Csv = False,
    jsonl: JsonLines = False,
    column: Column = None,
    id_column: IdColumn = None,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Print the texts that are closest to a query, best first."""
    show, reading = _printer(as_csv, jsonl), _reading(read, column, id_column)
    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    show(loaded.search(query, texts, top, candidates=candidates, exact=exact, by=by, **reading).drop(columns="query"))


@app.command()
@with_table_flags
def duplicates(
    model: Model,
    texts: Texts,
    read: "ReadOptions",
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Print the best N pairs, even if they are no duplicates.")
    ] = None,
    clusters: Annotated[bool, typer.Option("--clusters", help="Print every row with its cluster, not pairs.")] = False,
    above: Annotated[float | None, typer.Option(metavar="SCORE", help="Print the pairs that score higher.")] = None,
    candidates: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Pairs to score for each text. By default 8 or more.")
    ] = None,
    exact: Exact = False,
    by: By = None,
    as_csv: Csv = False,
    jsonl: JsonLines = False,
    column: Column = None,
    id_column: IdColumn = None,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Print the duplicates in a list of texts: the exact repeats, and then the other pairs, best first.

    By default, those are the pairs that a binary model says yes to, those of the class --by, or else the best 100.
    """
    from threadpoolctl import threadpool_limits

    show, reading = _printer(as_csv, jsonl), _reading(read, column, id_column)
    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    with threadpool_limits(threads, "blas"):  # NumPy compares the vectors
        options = {"above": above, "candidates": candidates, "exact": exact, "by": by, **reading}
        found = loaded.duplicates(texts, top, clusters=clusters, **options)
    if found.empty and above is not None:
        print(f"No pair scores above {above:g}. With --top in its place, you get the best ones.", file=sys.stderr)
    elif found.empty and top is None:
        print("The model finds no duplicates. With --top, you get the closest pairs.", file=sys.stderr)
    show(found)


@app.command()
@with_table_flags
def index(
    model: Model,
    texts: Texts,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    read: "ReadOptions",
    column: Column = None,
    id_column: IdColumn = None,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Encode texts once, into a file that `search` and `duplicates` take in their place."""
    from mpsim.pipeline.trained.search.index import check_destination

    check_destination(out)
    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    loaded.index(texts, **_reading(read, column, id_column)).save(out)


def _reading(read: "ReadOptions", column: str | None, id_column: str | None) -> dict[str, Any]:
    return {"column": column, "id_column": id_column, **read.model_dump(exclude_unset=True)}


def _printer(as_csv: bool, jsonl: bool) -> Callable[["pd.DataFrame"], None]:
    """The function that prints results in the chosen format. In a file, a position is called a line."""
    if as_csv and jsonl:
        raise UserError("Choose --csv or --jsonl, not both.")
    write = _print_csv if as_csv else _print_json_lines if jsonl else _print_table
    return lambda found: write(found.rename(columns=lambda name: name.replace("position", "line")))


def _print_json_lines(found: "pd.DataFrame") -> None:
    for row in found.itertuples(index=False):
        print(json.dumps(row._asdict()))


def _print_csv(found: "pd.DataFrame") -> None:
    """Unlike a report's CSV, it keeps line breaks, and a signed number as it is."""

    def cell(value: object) -> object:
        is_text = isinstance(value, str) and not re.fullmatch(r"[-+]\d+", value)
        return csv_cell(without_controls(str(value))) if is_text else value

    changed = [each for each in found.filter(regex="id$").to_numpy().flat if cell(each) != each]
    if changed:
        logger.warning(
            f"Ids that a spreadsheet would run, such as {changed[0]!r}, get an apostrophe. Not so in --jsonl."
        )
    csv_writer(sys.stdout).writerows(map(cell, row) for row in [found.columns, *found.itertuples(index=False)])


def _print_table(found: "pd.DataFrame") -> None:
    """The score first, and the texts last."""
    names = sorted(found.columns, key=lambda name: (name != "score", name in ("text", "a", "b")))
    cells = [[f"{value:.4f}" if name == "score" else one_line(str(value)) for value in found[name]] for name in names]
    headings = [" ".join(name.split("_")[::-1]) for name in names]
    print(printable(table([headings, *zip(*cells, strict=True)])))
