"""`run_study` and `trials`. Their work is done in a child process, by `results`."""

import logging
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep.part import Part
from mpsim.pipeline.workspace.paths import Workspace

from .arguments import as_yaml_value, settings_of, whole_number
from .child import call_in_child
from .models import StrPath

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult:
    """What a study found.

    Attributes:
        name: The study's name, as `trials` and the reports know it.
        trials: A row for each of the study's trials, with the columns that `trials` gives.
        best: The row of the best trial, or None if no trial has dev pairs or folds. Test scores never choose it.
            Of a grid or a search, it is the first trial of the winning point. Of variants, it is the best seed of the
            variant with the best mean dev score.
        best_settings: What the winning point or variant sets, by dotted key. A point may name its `system`.
        changes: Each variant against the baseline, with an interval and a verdict. Empty for a grid or a search.
        summary: The results as `mpsim sweep` prints them.
    """

    name: str
    trials: "pd.DataFrame"
    best: "pd.Series | None"
    best_settings: dict[str, Any] | None
    changes: "pd.DataFrame"
    summary: str

    def __repr__(self) -> str:
        changes = self._shown_changes.to_string(index=False, float_format="{:.4f}".format, na_rep="")
        return self.summary if self.changes.empty else f"{self.summary}\n\n{changes}"

    def _repr_html_(self) -> str:
        changes = self._shown_changes.to_html(index=False, float_format="{:.4f}".format, na_rep="")
        return f"<pre>{escape(self.summary)}</pre>{'' if self.changes.empty else changes}"

    @property
    def _shown_changes(self) -> "pd.DataFrame":
        intervals = [f"{ends[0]:.4f} to {ends[1]:.4f}" if ends else "" for ends in self.changes["interval"]]
        needed = self.changes["seeds_needed"].map("{:.0f}".format).replace({"nan": "", "inf": "test set too small"})
        shown = self.changes.assign(interval=intervals, seeds_needed=needed)
        return shown if needed.any() else shown.drop(columns="seeds_needed")


def run_study(
    study: StrPath | Mapping[str, Any],
    *,
    workspace: StrPath = ".",
    tasks: str | Iterable[str] | None = None,
    variants: str | Iterable[str] | None = None,
    seeds: int | Iterable[int] | None = None,
    set: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    name: str | None = None,
) -> StudyResult:
    """Prepare and run the trials that a study lacks, and return its results. The same call resumes after Ctrl-C.

    >>> result = run_study({"tasks": ["sick"], "grid": {"mpcnn.max_window": [1, 2, 3]}}, workspace="demo")
    >>> result.best_settings
    {'mpcnn.max_window': 3}

    Args:
        study: The name of a file in the workspace's sweeps/, a study file's path, or a mapping with such a file's keys.
            Relative paths in a mapping start at the workspace.
        workspace: A folder with a params.yaml. What the trials read and it lacks is downloaded and prepared.
        tasks: Only these of the study's tasks.
        variants: Only these of its variants.
        seeds: These seeds, in place of the study's.
        set: Settings for every trial, by dotted key. Their results are kept under another name than the study's.
        jobs: How many trials run at a time. By default, as many as fit. They run on the Ray that this process has
            started or joined, else on the one that RAY_ADDRESS names, else on a private one.
        name: The study's name. By default that of its file, or one made from a mapping's content.

    Raises:
        UserError: The study has a mistake, or a trial failed. The message then holds the trial's traceback.
    """
    jobs = None if jobs is None else whole_number(jobs, "jobs", 1)
    if not isinstance(study, str | os.PathLike | Mapping):
        raise UserError(f"study must be a name, a path or a mapping, not {type(study).__name__}.")
    chosen = _listed(tasks, "tasks", str), _listed(variants, "variants", str), _listed(seeds, "seeds", int)
    part = Part(*chosen, settings_of(set))
    arguments = Workspace.at(workspace), as_yaml_value(study, "study"), name, jobs, part
    result: StudyResult = call_in_child(f"{__package__}.results:study_result", *arguments, variables=callers_ray())
    return result


def trials(workspace: StrPath = ".", study: str | None = None, *, include_outdated: bool = False) -> "pd.DataFrame":
    """A workspace's current trials as a data frame, with a row for each trial in each study that has used it.

    >>> trials("demo", "tables").groupby(["task", "variant"])["test_pearson"].mean()

    The columns are `trial_id`, `study`, `system`, `task`, `variant`, `seed`, `fold`, `final`, `outcome`, `seconds`,
    `in_manifest`, `current`, `code` (the digest of the system's code), each setting by its dotted key, and each metric,
    such as `dev_pearson`. A trial is current until a later sweep of its study has other code, settings or data, or you
    edit its system. `in_manifest` is true for the current trials of a sweep that ran to its end here.

    Args:
        workspace: A folder with a params.yaml.
        study: The name of one study. By default, all.
        include_outdated: Also give the trials that are not current.

    Raises:
        UserError: The folder is no workspace, or it has no such study.
    """
    arguments = Workspace.at(workspace), as_yaml_value(study, "study"), include_outdated
    return call_in_child(f"{__package__}.results:recorded_trials", *arguments)


def _listed(given: object, key: str, kind: type) -> tuple[Any, ...]:
    if given is None:
        return ()
    values = value if isinstance(value := as_yaml_value(given, key), list) else [value]
    if not values or any(type(each) is not kind for each in values):
        raise UserError(f"{key} must be one or more {'names' if kind is str else 'whole numbers'}, not {given!r}.")
    return tuple(values)


def callers_ray() -> dict[str, str]:
    """The variables that make a child join the Ray that this process is connected to, if there is one."""
    if not ((ray := sys.modules.get("ray")) and ray.is_initialized()):
        return {}
    if sum(node["Alive"] for node in ray.nodes()) == 1 and ray.available_resources().get("CPU", 0) < 1:
        logger.warning("Your Ray has no free CPU, so the study starts one of its own.")
        return {"RAY_ADDRESS": "local"}
    address = ray.get_runtime_context().gcs_address
    # Ray would otherwise look for its own nodes at the machine's public address.
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if address.startswith(("127.", "[::1]", "localhost")) else {}
    return {"RAY_ADDRESS": address, **loopback}
