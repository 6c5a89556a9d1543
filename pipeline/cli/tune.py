"""The command that finds the best model for a file of pairs."""

import logging
import time
from typing import TYPE_CHECKING, Annotated

import typer

from mpsim.pipeline.api.models import training_data

from .models import Bundle, Dev, Out, Overwrite, ScoreRange, Test, Train
from .read_flags import with_read_flags

if TYPE_CHECKING:
    from mpsim.pipeline.data.reading import ReadOptions

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
@with_read_flags
def tune(
    file: Train,
    minutes: Annotated[float, typer.Option(metavar="N", help="The time for it all, over every run with this --out.")],
    out: Out,
    read: "ReadOptions",
    dev: Dev = None,
    test: Test = None,
    system: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Try only this. May be repeated.")] = None,
    objective: Annotated[
        str | None, typer.Option(metavar="METRIC", help="What ranks the models. Each kind of task has a default.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Other vectors, as in embeddings.glove.path.")
    ] = None,
    score_range: ScoreRange = None,
    holdout: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Held out without --dev; 0 for folds. If unset, by the size.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the trainings and the search.")] = 0,
    jobs: Annotated[
        int | None, typer.Option(min=1, envvar="MPSIM_JOBS", help="Trials at a time. By default, as many as fit.")
    ] = None,
    bundle: Bundle = False,
    overwrite: Overwrite = False,
) -> None:
    """Find the best model for your own pairs that the time allows, and save it."""
    started = time.time()
    from mpsim.pipeline.tuning.request import Options
    from mpsim.pipeline.workspace.params import parse_assignments

    vectors = parse_assignments(assignments or [])
    options = Options(minutes, out, tuple(system or ()), vectors, objective, seed, jobs, bundle, overwrite)
    data = training_data(file, None, dev, test, score_range, holdout, read.model_dump(exclude_unset=True))
    request = options.request(data, started)

    from mpsim.pipeline.sweep.signals import Interrupted
    from mpsim.pipeline.tuning.run import run_tuning

    try:
        findings = run_tuning(request)
    except Interrupted as interrupt:
        logger.info("Interrupted before any model was trained.")
        raise SystemExit(128 + interrupt.number) from None
    print(findings.summary)
    if findings.signal:
        logger.info(f"Interrupted. {out} holds the best model so far, and the same command goes on.")
        raise SystemExit(128 + findings.signal)
