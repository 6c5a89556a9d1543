"""The command on recorded predictions: errors."""

from enum import StrEnum
from typing import Annotated

import typer

from mpsim.pipeline.core.text import printable

app = typer.Typer()


class Split(StrEnum):
    """The pairs that a final trial scores."""

    DEV = "dev"
    TEST = "test"


@app.command()
def errors(
    study: Annotated[str, typer.Argument(help="The name of a study of variants or factors that has run.")],
    task: Annotated[str | None, typer.Option(help="One of its tasks, if it has several.")] = None,
    variant: Annotated[str | None, typer.Option(help="One of its variants, if it has several.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The variant to compare with. By default, the study's.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(help="Slice by this column of the task's files too. Repeat it for several.")
    ] = None,
    split: Annotated[
        Split | None, typer.Option(help="By default test. Take dev if what you see will change the model.")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, help="How many wins, and how many losses, to show.")] = 3,
) -> None:
    """Show where a variant wins and loses against the baseline: slices with intervals, and examples."""
    from mpsim.pipeline.analysis.errors import describe_errors
    from mpsim.pipeline.analysis.paired import load_paired
    from mpsim.pipeline.analysis.slicing import slice_pairs
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    workspace = open_workspace()
    paired = load_paired(workspace, study, task, variant, baseline, split.value if split else None)
    print(printable(describe_errors(paired, slice_pairs(workspace, paired, column or []), examples)))
