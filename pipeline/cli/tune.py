"""The command that finds the best model for a file of pairs."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from .models import Bundle, Dev, Out, Overwrite, Precision, ScoreRange, Test, Train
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
    system: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Try only this, or a .py file. May be repeated.")
    ] = None,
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
    precision: Precision = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Seeds the trainings and the search. By default, 1.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, envvar="MPSIM_JOBS", help="Trials at a time, which share the cores.")
    ] = None,
    bundle: Bundle = False,
    overwrite: Overwrite = False,
    in_process: Annotated[
        bool, typer.Option("--in-process", envvar="MPSIM_IN_PROCESS", help="Run the trials here, without Ray.")
    ] = False,
) -> None:
    """Find the best model for your own pairs that the time allows, and save it."""
    from mpsim.pipeline.api import tuning
    from mpsim.pipeline.api.child import without_child
    from mpsim.pipeline.sweep.signals import Interrupted
    from mpsim.pipeline.workspace.params import parse_assignments

    try:
        with without_child():
            result = tuning.tune(
                file,
                minutes=minutes,
                out=out,
                dev=dev,
                test=test,
                system=system or (),
                objective=objective,
                set=parse_assignments(assignments or []),
                range=score_range,
                holdout=holdout,
                precision=precision,
                seed=seed,
                jobs=jobs,
                bundle=bundle,
                overwrite=overwrite,
                in_process=in_process,
                **read.model_dump(exclude_unset=True),
            )
    except Interrupted as interrupt:
        if hasattr(interrupt, "__notes__"):
            print(*interrupt.__notes__)  # the leaderboard so far
            logger.info(f"Interrupted. {out} holds the best model so far, and the same command goes on.")
        else:
            logger.info("Interrupted before any model was trained.")
        raise SystemExit(128 + interrupt.number) from None
    print(result.summary)
