"""What `run_study` and `trials` do in their child process."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.report.changes import changes_frame
from mpsim.pipeline.report.exports import read_manifests
from mpsim.pipeline.stats.ranking import direction
from mpsim.pipeline.sweep import summary
from mpsim.pipeline.sweep.driver import IncompleteStudy, run_sweep
from mpsim.pipeline.sweep.plan import Job
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.space import settings_at
from mpsim.pipeline.sweep.study import InlineStudy, find_study
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.frame import trials_frame
from mpsim.pipeline.trial.manifest import Entry, Manifest
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from .studies import StudyResult


def study_result(workspace: Workspace, study: str | dict[str, Any], name: str | None, jobs: int | None) -> StudyResult:
    try:
        schedule = run_sweep(workspace, _source(workspace, study, name), jobs)
    except IncompleteStudy as error:
        raise UserError("\n\n".join([str(error), *dict.fromkeys(error.tracebacks)])) from None
    plan, manifest = schedule.plan, schedule.manifest()
    frame = _frame([manifest], schedule.records, [True] * len(manifest.entries))
    best, settings = _best(schedule)
    return StudyResult(
        name=plan.name,
        trials=frame,
        best=None if best is None else frame.iloc[schedule.jobs.index(best)],
        best_settings=settings,
        changes=changes_frame(manifest, schedule.records, plan.tasks),
        summary=f"{summary.state(schedule)}\n\n{summary.results(schedule)}".rstrip(),
    )


def recorded_trials(workspace: Workspace, study: str | None) -> pd.DataFrame:
    # The store knows a study by its safe name alone.
    manifests = {safe_name(manifest.study): manifest for manifest in read_manifests(workspace.manifests)}
    members = (tracker := Tracker(workspace)).studies()
    names = sorted(manifests.keys() | members.keys())
    if study is not None:
        known = {*names, *(safe_name(file.stem) for file in workspace.studies.glob("*.yaml"))}
        if (name := safe_name(Path(study).stem if study.endswith(".yaml") else study)) not in known:
            hint = suggestion(study, known) if known else "None has run there."
            raise UserError(f"{workspace.root} has no study '{study}'. {hint}")
        names = [name]

    listed = {name: manifests[name].entries if name in manifests else [] for name in names}
    ids = {name: {entry.trial_id for entry in listed[name]} for name in names}
    records = tracker.read({trial_id for name in names for trial_id in (*ids[name], *members.get(name, ()))})
    studies, in_manifest = [], []
    for name in names:
        entries = [entry for entry in listed[name] if entry.trial_id in records]
        for trial_id, variant in members.get(name, {}).items():
            if trial_id in records and trial_id not in ids[name]:
                identity = records[trial_id].trial.model_dump(include={"system", "task", "seed", "final"})
                entries.append(Entry(trial_id=trial_id, variant=variant, **identity))
        title = manifests[name].study if name in manifests else name
        studies.append(Manifest(study=title, kind="variants", entries=entries, results=""))
        in_manifest += [entry.trial_id in ids[name] for entry in entries]
    return _frame(studies, records, in_manifest)


def _source(workspace: Workspace, study: str | dict[str, Any], name: str | None) -> Path | InlineStudy:
    if isinstance(study, dict):
        return InlineStudy.of(study, workspace.root, name)
    path = find_study(workspace, study)
    return path if name is None else InlineStudy.of({"extends": str(path.absolute())}, workspace.root, name)


def _frame(manifests: list[Manifest], records: dict[str, Record], in_manifest: list[bool]) -> pd.DataFrame:
    frame = trials_frame(manifests, records)
    frame.insert(frame.columns.get_loc("seconds") + 1, "in_manifest", pd.Series(in_manifest, dtype=bool))
    return frame


def _best(schedule: Schedule) -> tuple[Job, dict[str, Any]] | tuple[None, None]:
    """The best trial by dev pairs or folds, and what its point or variant sets."""
    if ranking := schedule.ranking:
        return ranking[0].jobs[0], settings_at(ranking[0].point)
    if (variants := schedule.plan.study.variants) and (job := _best_of_variants(schedule)):
        return job, flatten(merge(variants[job.variant].set))
    return None, None


def _best_of_variants(schedule: Schedule) -> Job | None:
    """The best seed of the variant with the best mean dev score.

    The rivals are the variants of the task that has the most. Every task on which all of them ran counts.
    """
    scores: dict[Job, float] = {}
    variants: dict[str, set[str]] = defaultdict(set)
    for job in schedule.jobs:
        metric = kind_of(job.trial.target).headline
        if (score := schedule.records[job.id].result.metrics.get("dev", {}).get(metric)) is not None:
            scores[job] = direction(metric) * score
            variants[job.trial.task].add(job.variant)
    if not scores:
        return None
    task = max(variants, key=lambda name: len(variants[name]))
    rivals: dict[str, list[Job]] = defaultdict(list)
    for job in scores:
        if variants[job.trial.task] == variants[task]:
            rivals[job.variant].append(job)
    winner = max(rivals.values(), key=lambda jobs: fmean(scores[job] for job in jobs))
    return max((job for job in winner if job.trial.task == task), key=scores.__getitem__)
