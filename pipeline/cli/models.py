"""The commands that train, score, compare and export one model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mpsim.pipeline.api import models
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import table
from mpsim.pipeline.systems import BUILT_IN

from .read_flags import with_read_flags

if TYPE_CHECKING:
    from mpsim.pipeline.data.reading import ReadOptions

app = typer.Typer()

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The new model's folder.")]
Train = Annotated[Path, typer.Argument(metavar="TRAIN", help="Pairs of sentences: labelled, or all matches.")]
Dev = Annotated[Path | None, typer.Option(metavar="FILE", help="Dev pairs, in place of held-out ones.")]
Test = Annotated[Path | None, typer.Option(metavar="FILE", help="Pairs to score once, at the end.")]
ScoreRange = Annotated[
    tuple[float, float] | None, typer.Option("--range", metavar="LOW HIGH", help="The ends of the labels' scale.")
]
Precision = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="For yes and no: set the threshold so that so many yeses are right."),
]
Bundle = Annotated[bool, typer.Option("--bundle", help="Copy in all pretrained inputs too, to work offline anywhere.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the saved model at --out.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N, or auto for a GPU if there is one.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="CPU threads. By default, one a core, up to 16.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Let a model run the Python file that it holds.")]


@app.command()
@with_read_flags
def train(
    file: Train,
    out: Out,
    read: "ReadOptions",
    dev: Dev = None,
    test: Test = None,
    system: Annotated[
        str,
        typer.Option(metavar="NAME", help=f"auto, which fine-tunes an encoder; {', '.join(BUILT_IN)}; or a .py file."),
    ] = "auto",
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of params.yaml, such as train.epochs.")
    ] = None,
    params: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, in the form of params.yaml.")] = None,
    start: Annotated[Path | None, typer.Option(metavar="MODEL", help="A saved encoder to go on from.")] = None,
    score_range: ScoreRange = None,
    holdout: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Held out without --dev; about 0.1 if unset.")
    ] = None,
    precision: Precision = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the weights and the order of the pairs.")] = 1,
    bundle: Bundle = False,
    overwrite: Overwrite = False,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Train a model on your own pairs, and save it."""
    from mpsim.pipeline.trained.storage.card import results_text
    from mpsim.pipeline.workspace.params import parse_assignments

    model = models.train(
        file,
        system=system,
        set=parse_assignments(assignments or []),
        out=out,
        dev=dev,
        test=test,
        params=params,
        start=start,
        range=score_range,
        holdout=holdout,
        precision=precision,
        seed=seed,
        bundle=bundle,
        overwrite=overwrite,
        device=device,
        threads=threads,
        **read.model_dump(exclude_unset=True),
    )
    if metrics := model.metrics:
        print(results_text(metrics, model.baseline, model.classes, model.confusion))


@app.command()
@with_read_flags
def score(
    model: Model,
    read: "ReadOptions",
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE | A B", help="A file, or two sentences. Without, or with -, standard input."),
    ] = None,
    decide: Annotated[bool, typer.Option("--decide", help="Print just the class, or a binary model's 1 or 0.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a CSV file with the sentences too.")] = False,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Print a score for each pair, a line each, in order."""
    from mpsim.pipeline.trained.score import pairs_named, score_pairs

    source = pairs_named(inputs or [])
    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    score_pairs(loaded, source, sys.stdout, read, decide=decide, as_csv=as_csv)


@app.command()
@with_read_flags
def evaluate(
    model: Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Labelled pairs.")],
    read: "ReadOptions",
    as_json: Annotated[bool, typer.Option("--json", help="Print one object, from metric to value.")] = False,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Measure a saved model on labelled pairs."""
    from mpsim.pipeline.report.tables.cells import confusion_rows
    from mpsim.pipeline.trained.model import evaluate_pairs

    loaded = models.load(model, device=device, threads=threads, trust_code=trust_code)
    metrics, confusion = evaluate_pairs(loaded, file, read)
    if as_json:
        print(json.dumps(metrics | ({"classes": loaded.classes, "confusion": confusion} if confusion else {})))
        return
    print(table([[name, f"{value:.4f}"] for name, value in metrics.items()]))
    if confusion:
        print(f"\n{table(confusion_rows(loaded.classes, confusion))}")


@app.command()
@with_read_flags
def compare(
    paths: Annotated[
        list[Path], typer.Argument(metavar="MODEL MODEL... FILE", help="Saved models, the baseline first, then pairs.")
    ],
    read: "ReadOptions",
    disagreements: Annotated[int, typer.Option(min=0, metavar="N", help="How many pairs to list.")] = 10,
    trust_code: TrustCode = False,
    device: Device = "cpu",
    threads: Threads = None,
) -> None:
    """Set saved models side by side on one file, with paired intervals and their largest disagreements."""
    from mpsim.pipeline.trained.compare import compare

    *folders, file = paths
    if len(folders) < 2:
        raise UserError("Name two or more models and then a file: mpsim compare MODEL MODEL FILE")
    loaded = [models.load(folder, device=device, threads=threads, trust_code=trust_code) for folder in folders]
    print(compare(loaded, file, read, disagreements))


@app.command()
def export(
    origin: Annotated[str, typer.Argument(metavar="MODEL", help="A saved model; or a trial's id, or its start.")],
    out: Out,
    onnx: Annotated[bool, typer.Option("--onnx", help="Write a graph that runs without mpsim and torch.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="With --onnx: 8-bit weights, a quarter of the size.")] = False,
    bundle: Bundle = False,
    overwrite: Overwrite = False,
    trust_code: TrustCode = False,
    device: Device = "auto",
    threads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="CPU threads. By default, the trial's.")
    ] = None,
) -> None:
    """Turn a model into an ONNX graph or a bundle, or save a recorded trial as a model."""
    from mpsim.pipeline.trained.export import export

    export(
        origin, out, device, threads, bundle=bundle, overwrite=overwrite, trust_code=trust_code, onnx=onnx, int8=int8
    )


@app.command()
def log(
    model: Model,
    register: Annotated[str | None, typer.Option(metavar="NAME", help="Add it to MLflow's registry too.")] = None,
    trust_code: TrustCode = False,
) -> None:
    """Log a saved model in MLflow, and print the URI for `mlflow models serve`."""
    from mpsim.pipeline.trained.mlflow_log import log_model

    print(log_model(model, register, trust_code=trust_code))
