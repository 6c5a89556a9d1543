"""The commands on recorded trials: report, verify, ui and import."""

from pathlib import Path
from typing import Annotated

import typer

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted, printable

app = typer.Typer()


@app.command()
def report(
    from_exports: Annotated[
        bool, typer.Option("--from-exports", help="Render from the files in reports/ alone, without MLflow.")
    ] = False,
) -> None:
    """Export the studies' runs to reports/, and render the tables and figures."""
    from mpsim.pipeline.papers import PAPERS
    from mpsim.pipeline.report.build import build_report
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    built = build_report(open_workspace(), PAPERS, from_exports=from_exports)
    print(printable(f"{built.text}\n\nEverything, in a browser: {built.page}\nEvery trial: mpsim ui"))
    if built.problem:
        raise UserError(built.problem)  # so that DVC does not take the stage for done


@app.command()
def verify(
    publish: Annotated[
        bool, typer.Option("--publish", help="Write published.csv from reports/results.csv instead.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Check only what has run, and let other scores be missing.")
    ] = False,
) -> None:
    """Compare the test scores of this workspace's runs with the published ones. Fails if any differ or are missing."""
    from mpsim.pipeline.papers.verify import publish_scores, verify
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    if publish:
        print(printable(publish_scores(open_workspace())))
        return
    found = verify(open_workspace(), partial=partial)
    print(printable(found.text))
    if found.problem:
        raise UserError(found.problem)


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000) -> None:
    """Browse the recorded trials in MLflow."""
    from mpsim.pipeline.tracking.ui import serve, ui_address
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    workspace = open_workspace()
    print(ui_address(workspace, port), flush=True)
    serve(workspace, port)


@app.command("import")
def import_(folder: Annotated[Path, typer.Argument(help="A workspace, or its reports or mlartifacts folder.")]) -> None:
    """Merge exported records into this workspace's store, so that their trials need not run here."""
    from mpsim.pipeline.papers import PAPERS
    from mpsim.pipeline.report.merge import import_records
    from mpsim.pipeline.sweep.optuna_db import update_optuna_db
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    workspace = open_workspace()
    imported = import_records(workspace, folder, PAPERS)
    update_optuna_db(workspace, folder)
    print(f"Imported {counted(imported.new, 'record')}; {imported.known:,} already here.")
