"""`run_study` and `trials`, which work in a child process, and the sweep that the command line shares with them."""

import logging
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import whole_number
from mpsim.pipeline.sweep import status, summary
from mpsim.pipeline.sweep.driver import IncompleteStudy, run_sweep
from mpsim.pipeline.sweep.manifests import read_manifests
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.study import Part, find_study
from mpsim.pipeline.tracking.frame import read_frame, recorded_frame
from mpsim.pipeline.upgrade.workspaces import open_workspace
from mpsim.pipeline.workspace.paths import Workspace

from .arguments import as_yaml_value, settings_of
from .child import call_in_child, user_errors
from .models import StrPath

if TYPE_CHECKING:
    import pandas as pd

    from mpsim.pipeline.report.results import ReportedStudy

logger = logging.getLogger(__name__)

_SHOWN: dict[str, Any] = {"index": False, "float_format": "{:.4f}".format, "na_rep": ""}


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult:
    """What a study found.

    Attributes:
        name: The study's name, as `trials` and the reports know it.
        trials: A row for each of the study's trials, with the columns that `trials` gives.
        best: The row of the best trial, or None if no trial has dev pairs or folds. Test scores never choose it.
            In a grid or a search, it is the first trial of the winning configuration. Among variants, it is the best
            seed of the variant with the best mean dev score.
        best_settings: What the winning configuration or variant sets, by dotted key. If a grid or a search spans
            several systems, the key `system` names the winner's.
        changes: Each variant against the baseline, with an interval and a verdict. Empty for a grid or a search.
        effects: In a study of factors, each main effect and each pair's interaction, with the columns `task`, `term`
            (`a` or `a:b`), `effect`, `low`, `high` and `verdict`. An effect is the change from applying the factor.
        summary: The results as `mpsim sweep` prints them. With variants or factors, it ends with their table by task.
    """

    name: str
    trials: "pd.DataFrame"
    best: "pd.Series | None"
    best_settings: dict[str, Any] | None
    changes: "pd.DataFrame"
    effects: "pd.DataFrame"
    summary: str

    def __repr__(self) -> str:
        return "\n\n".join([self.summary, *(frame.to_string(**_SHOWN) for frame in self._shown_frames)])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.summary)}</pre>{''.join(frame.to_html(**_SHOWN) for frame in self._shown_frames)}"

    @property
    def _shown_frames(self) -> list["pd.DataFrame"]:
        return [frame for frame in (self._shown_changes, self.effects) if not frame.empty]

    @property
    def _shown_changes(self) -> "pd.DataFrame":
        intervals = [f"{ends[0]:.4f} to {ends[1]:.4f}" if ends else "" for ends in self.changes["interval"]]
        needed = self.changes["seeds_needed"].map("{:.0f}".format).replace({"nan": "", "inf": "test set too small"})
        shown = self.changes.assign(interval=intervals, seeds_needed=needed)
        return shown if needed.any() else shown.drop(columns="seeds_needed")


class Sweep:
    """The checked arguments of `run_study` or of `mpsim sweep`, which can be sent to another process."""

    def __init__(
        self,
        study: StrPath | Mapping[str, Any],
        *,
        workspace: StrPath = ".",
        tasks: str | Iterable[str] | None = None,
        variants: str | Iterable[str] | None = None,
        seeds: int | Iterable[int] | None = None,
        set: Mapping[str, Any] | None = None,
        jobs: int | None = None,
        name: str | None = None,
        in_process: bool = False,
    ) -> None:
        if not isinstance(study, str | os.PathLike | Mapping):
            raise UserError(f"study must be a name, a path or a mapping, not {type(study).__name__}.")
        self.jobs = None if jobs is None else whole_number(jobs, "jobs", 1)
        self.in_process = in_process
        self.part = Part(
            tasks=_one_or_more(tasks, "tasks", str),
            variants=_one_or_more(variants, "variants", str),
            seeds=_one_or_more(seeds, "seeds", int),
            set=settings_of(set),
        )
        self.workspace = open_workspace(workspace)
        self.source = find_study(self.workspace, as_yaml_value(study, "study"), name)

    def dry_run(self) -> str:
        """Say what would be prepared and run, and how long it would take."""
        return status.dry_run(Plan(self.workspace, self.source, self.part), self.jobs, in_process=self.in_process)

    def run(self) -> Schedule:
        """Run the trials that have no record, driving them from this process."""
        return run_sweep(self.workspace, self.source, self.jobs, part=self.part, in_process=self.in_process)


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
    in_process: bool = False,
) -> StudyResult:
    """Prepare and run the trials that a study lacks, and return its results. The same call resumes after Ctrl-C.

    >>> result = run_study({"tasks": ["sick"], "grid": {"mpcnn.max_window": [1, 2, 3]}}, workspace="demo")
    >>> result.best_settings
    {'mpcnn.max_window': 3}

    Args:
        study: The name of a file in the workspace's sweeps/, a study file's path, or a mapping with such a file's keys.
            Relative paths in a mapping start at the workspace.
        workspace: A folder with a params.yaml. Any data that the trials need and it lacks is downloaded and prepared.
        tasks: Run only these of the study's tasks.
        variants: Run only these of its variants.
        seeds: Run these seeds, in place of the study's.
        set: Settings for every trial, by dotted key. The results are kept under another name than the study's.
        jobs: How many trials run at a time. By default, as many as fit. They run on the Ray that this process has
            started or joined, else on the one that RAY_ADDRESS names, else on a private one.
        name: The study's name. By default it is that of its file, or one made from a mapping's content.
        in_process: Run the trials one by one in this process and thread, without Ray, so that a debugger can stop in
            your system. The trials get the same ids and records.

    Returns:
        The study's trials, its best configuration, each variant's change from the baseline, and the factors' effects.

    Raises:
        UserError: The study has a mistake, or a trial failed. The message then holds the trial's traceback.
    """
    sweep = Sweep(
        study,
        workspace=workspace,
        tasks=tasks,
        variants=variants,
        seeds=seeds,
        set=set,
        jobs=jobs,
        name=name,
        in_process=in_process,
    )
    if in_process:
        with user_errors():
            return study_result(sweep)
    result: StudyResult = call_in_child(f"{__name__}:study_result", sweep, variables=callers_ray())
    return result


def trials(workspace: StrPath = ".", study: str | None = None, *, include_outdated: bool = False) -> "pd.DataFrame":
    """Read a workspace's current trials as a data frame.

    >>> trials("demo", "tables").groupby(["task", "variant"])["test_pearson"].mean()

    A trial is current until a later sweep of its study has other code, settings or data, or you edit its system.

    Args:
        workspace: A folder with a params.yaml.
        study: The name of one study. By default, all.
        include_outdated: Also give the trials that are not current.

    Returns:
        A row for each trial in each study that has used it. The columns are `trial_id`, `study`, `system`, `task`,
        `variant`, `seed`, `fold`, `final`, `outcome`, `seconds`, `in_manifest`, `current`, `code` (the digest of the
        system's code), each setting by its dotted key, and each metric, such as `dev_pearson`. `in_manifest` is true
        for the current trials of a sweep that ran to its end here.

    Raises:
        UserError: The folder is no workspace, or it has no such study.
    """
    arguments = open_workspace(workspace), as_yaml_value(study, "study"), include_outdated
    return call_in_child(f"{__name__}:recorded_trials", *arguments)


def study_result(sweep: Sweep) -> StudyResult:
    """Run a sweep from this process, and gather its results."""
    from mpsim.pipeline.report.frames import study_frames  # late, since it needs pandas

    try:
        schedule = sweep.run()
    except IncompleteStudy as error:
        raise UserError("\n\n".join([str(error), *dict.fromkeys(error.tracebacks)])) from None
    study = _reported(schedule)
    frame = recorded_frame([study.manifest], schedule.records, members={})
    changes, effects = study_frames(study)
    best, settings = summary.best_trial(schedule)
    return StudyResult(
        name=study.name,
        trials=frame,
        best=None if best is None else frame.iloc[schedule.jobs.index(best)],
        best_settings=settings,
        changes=changes,
        effects=effects,
        summary=f"{summary.state(schedule)}\n\n{results_text(schedule, study)}".rstrip(),
    )


def results_text(schedule: Schedule, study: "ReportedStudy | None" = None) -> str:
    """What a sweep prints: its trials, what its factors do, and the main table of variants or factors."""
    if not schedule.plan.study.variants:
        return summary.results(schedule)
    from mpsim.pipeline.report.formats.writers import as_terminal_text  # late, since only this needs them
    from mpsim.pipeline.report.tables.factors import effects_in_words
    from mpsim.pipeline.report.tables.main import main_table

    study = study or _reported(schedule)
    closing = as_terminal_text([*effects_in_words(study), *main_table(study)[1:]])
    return f"{summary.results(schedule)}\n\n{closing}".strip()


def _reported(schedule: Schedule) -> "ReportedStudy":
    from mpsim.pipeline.report.results import ReportData

    results = ReportData([schedule.manifest()], schedule.records).with_labels(schedule.plan.tasks)
    return results.studies[schedule.plan.name]


def recorded_trials(workspace: Workspace, study: str | None, include_outdated: bool = False) -> "pd.DataFrame":
    return read_frame(workspace, read_manifests(workspace.manifests), study, include_outdated=include_outdated)


def _one_or_more(given: object, key: str, kind: type) -> tuple[Any, ...]:
    """An argument that is None, one value or several, as a tuple."""
    if given is None:
        return ()
    value = as_yaml_value(given, key)
    values = value if isinstance(value, list) else [value]
    if not values or any(type(each) is not kind for each in values):
        raise UserError(f"{key} must be one or more {'names' if kind is str else 'whole numbers'}, not {given!r}.")
    return tuple(values)


def callers_ray() -> dict[str, str]:
    """The variables that make a child join the Ray that this process is connected to, if there is one."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return {}
    if sum(node["Alive"] for node in ray.nodes()) == 1 and ray.available_resources().get("CPU", 0) < 1:
        logger.warning("Your Ray has no free CPU, so the study starts one of its own.")
        return {"RAY_ADDRESS": "local"}
    address = ray.get_runtime_context().gcs_address
    # Ray would otherwise look for its own nodes at the machine's public address.
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if address.startswith(("127.", "[::1]", "localhost")) else {}
    return {"RAY_ADDRESS": address, **loopback}
