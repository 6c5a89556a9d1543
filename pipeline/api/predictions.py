"""`predictions`, which reads the records in a child process."""

from typing import TYPE_CHECKING

from mpsim.pipeline.analysis.predictions import predictions_frame, read_predictions
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.upgrade.workspaces import open_workspace

from .arguments import as_yaml_value
from .child import call_in_child
from .models import StrPath

if TYPE_CHECKING:
    import pandas as pd


def predictions(workspace: StrPath = ".", study: str | None = None) -> "pd.DataFrame":
    """Read what each final trial predicted for each dev and test pair. Nothing is trained.

    >>> frame = predictions("demo", "tables").query("task == 'sick' and split == 'test'")
    >>> (frame["score"] - frame["label"]).abs().groupby(frame["variant"]).mean()

    The scores come from the records, in the store or in reports/, and the rest from the prepared tasks. A trial is left
    out with a warning if its task is not prepared, or if its pairs or its system have changed since it ran.

    Args:
        workspace: A folder with a params.yaml.
        study: The name of one study. By default, all: a trial that they share is given once under each of its names,
            and a variant's name that means different things in them becomes `study/variant`.

    Returns:
        A row for each pair of each trial, with the columns `task`, `split`, `a`, `b`, `label`, `variant`, `seed` and
        `score`. A binary task has labels of 0 and 1, and scores that are the probability of a yes, which is the answer
        above its further column `threshold`. Test pairs in tracks have `track`. In a ranking, `a` is the question, and
        a right answer has the label 1. Among classes, `label` and `score` name the true class and the predicted one.

    Raises:
        UserError: The folder is no workspace, it has no such study, or the pairs of all the trials are lacking.
    """
    name = as_yaml_value(study, "study")
    if not isinstance(name, str | None):
        raise UserError(f"study must be the name of one study, not {study!r}.")
    splits = call_in_child(f"{read_predictions.__module__}:read_predictions", open_workspace(workspace), name)
    return predictions_frame(splits)
