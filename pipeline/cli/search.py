"""The commands that search a list of texts with one model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mpsim.pipeline.api import models
from mpsim.pipeline.core.text import one_line, printable, table

from .models import Device, Model, Threads, TrustCode
from .read_flags import with_table_flags

if TYPE_CHECKING:
    import pandas as pd

    from mpsim.pipeline.data.reading import ReadOptions

app = typer.Typer()

Texts = Annotated[
    Path,
    typer.Argument(metavar="TEXTS", help="One text a line, a table, or what `mpsim index` wrote. - is standard input."),
]
Column = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column: a name, or a number from 1.")]
Exact = Annotated[bool, typer.Option("--exact", help="Score every pair, not just the candidates.")]
By = Annotated[str | None, typer.Option(metavar="CLASS", help="For a model of classes, the one to rank by.")]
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
    jsonl: JsonLines = False,
    column: Column = None,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Print the texts that are closest to a query, best first."""
    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    found = loaded.search(query, texts, top, candidates=candidates, exact=exact, by=by, **_reading(read, column))
    if jsonl:
        _print_json_lines(found[["text", "score"]])
    else:
        _print_table(found, {"position": "line", "text": "text"})


@app.command()
@with_table_flags
def duplicates(
    model: Model,
    texts: Texts,
    read: "ReadOptions",
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Print the best N pairs, even if they are no duplicates.")
    ] = None,
    above: Annotated[float | None, typer.Option(metavar="SCORE", help="Print the pairs that score higher.")] = None,
    candidates: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Pairs to score for each text. By default 8 or more.")
    ] = None,
    exact: Exact = False,
    by: By = None,
    jsonl: JsonLines = False,
    column: Column = None,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Print the duplicates in a list of texts: the exact repeats, and then the other pairs, best first.

    By default, those are the pairs that a binary model says yes to, those of the class --by, or else the best 100.
    """
    from threadpoolctl import threadpool_limits

    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    with threadpool_limits(threads, "blas"):  # NumPy compares the vectors
        options = {"above": above, "candidates": candidates, "exact": exact, "by": by, **_reading(read, column)}
        found = loaded.duplicates(texts, top, **options)
    if found.empty and above is not None:
        print(f"No pair scores above {above:g}. With --top in its place, you get the best ones.", file=sys.stderr)
    elif found.empty and top is None:
        print("The model finds no duplicates. With --top, you get the closest pairs.", file=sys.stderr)
    if jsonl:
        _print_json_lines(found[["a", "b", "score"]])
    else:
        _print_table(found, {"a_position": "line a", "b_position": "line b", "a": "a", "b": "b"})


@app.command()
@with_table_flags
def index(
    model: Model,
    texts: Texts,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    read: "ReadOptions",
    column: Column = None,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Encode texts once, into a file that `search` and `duplicates` take in their place."""
    from mpsim.pipeline.trained.search.index import check_destination

    check_destination(out)
    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    loaded.index(texts, **_reading(read, column)).save(out)


def _reading(read: "ReadOptions", column: str | None) -> dict[str, Any]:
    return {"column": column, **read.model_dump(exclude_unset=True)}


def _print_json_lines(found: "pd.DataFrame") -> None:
    for row in found.itertuples(index=False):
        print(json.dumps(row._asdict()))


def _print_table(found: "pd.DataFrame", headings: dict[str, str]) -> None:
    """The score, and then these columns."""
    columns = [[f"{score:.4f}" for score in found["score"]], *(map(str, found[name]) for name in headings)]
    rows = [list(map(one_line, row)) for row in zip(*columns, strict=True)]
    print(printable(table([["score", *headings.values()], *rows])))
