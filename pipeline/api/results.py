"""What `run_study` and `trials` do in their child process."""

from pathlib import Path
from typing import Any

import pandas as pd

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.report.changes import changes_frame
from mpsim.pipeline.report.parts import latest_manifests
from mpsim.pipeline.sweep import summary
from mpsim.pipeline.sweep.best import best_trial
from mpsim.pipeline.sweep.driver import IncompleteStudy, run_sweep
from mpsim.pipeline.sweep.part import WHOLE, Part
from mpsim.pipeline.sweep.study import InlineStudy, find_study
from mpsim.pipeline.tracking.frame import read_frame, recorded_frame
from mpsim.pipeline.workspace.paths import Workspace

from .studies import StudyResult


def study_result(
    workspace: Workspace, study: str | dict[str, Any], name: str | None, jobs: int | None, part: Part = WHOLE
) -> StudyResult:
    try:
        schedule = run_sweep(workspace, _source(workspace, study, name), jobs, part=part)
    except IncompleteStudy as error:
        raise UserError("\n\n".join([str(error), *dict.fromkeys(error.tracebacks)])) from None
    plan, manifest = schedule.plan, schedule.manifest()
    frame = recorded_frame([manifest], schedule.records, members={})
    best, settings = best_trial(schedule)
    return StudyResult(
        name=plan.name,
        trials=frame,
        best=None if best is None else frame.iloc[schedule.jobs.index(best)],
        best_settings=settings,
        changes=changes_frame(manifest, schedule.records, plan.tasks),
        summary=f"{summary.state(schedule)}\n\n{summary.results(schedule)}".rstrip(),
    )


def recorded_trials(workspace: Workspace, study: str | None, include_outdated: bool = False) -> pd.DataFrame:
    return read_frame(workspace, latest_manifests(workspace), study, include_outdated=include_outdated)


def _source(workspace: Workspace, study: str | dict[str, Any], name: str | None) -> Path | InlineStudy:
    if isinstance(study, dict):
        return InlineStudy.of(study, workspace.root, name)
    path = find_study(workspace, study)
    return path if name is None else InlineStudy.of({"extends": str(path.absolute())}, workspace.root, name)
