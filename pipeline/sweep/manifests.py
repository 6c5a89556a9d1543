"""Write a sweep's manifest. The parts of a study add up in one of their own, and leave the whole's alone."""

import logging
from dataclasses import replace
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.task import task_file
from mpsim.pipeline.trial.manifest import Entry, Manifest, results_digest

from .manifest_files import manifest_files
from .part import Part, covers, place
from .plan import Plan
from .preflight import Preflight
from .schedule import Schedule

logger = logging.getLogger(__name__)


def write_manifest(schedule: Schedule) -> None:
    """Write the manifest of the whole or of the parts. That of the parts then lists nothing but today's trials."""
    plan, manifest = schedule.plan, schedule.manifest()
    whole_file, parts_file, *_ = manifest_files(plan.workspace, plan.name)
    if plan.study is plan.whole:
        _write(manifest, whole_file)
        parts = _read(parts_file)
        if parts and not covers(manifest, parts):
            parts = _listing(parts, _still_current(parts.entries, schedule), [], schedule)
        needless = not parts or covers(manifest, parts)
    else:
        whole = _read(whole_file)
        parts = _with_earlier_parts(manifest, whole.entries if whole else [], schedule)
        needless = whole is not None and not parts.outdated and all(each in whole.entries for each in parts.entries)
    if parts and not needless:
        _write(parts, parts_file)
    else:
        parts_file.unlink(missing_ok=True)


def _with_earlier_parts(manifest: Manifest, whole: list[Entry], schedule: Schedule) -> Manifest:
    plan = schedule.plan
    taken = {*map(place, manifest.entries)}
    earlier = _earlier_parts(plan)
    of_parts = [entry for entry in (earlier.entries if earlier else []) if place(entry) not in taken]
    others = [entry for entry in [*(earlier.outdated if earlier else []), *whole] if place(entry) not in taken]
    candidates = list({(entry.trial_id, entry.variant): entry for entry in [*of_parts, *others]}.values())
    current = _still_current(candidates, schedule)
    kept = [entry for entry in of_parts if entry in current]
    if dropped := len(of_parts) - len(kept):
        logger.info(f"Reports now leave out {counted(dropped, 'outdated trial')} of earlier parts. Their records stay.")
    entries = [*manifest.entries, *kept]
    if plan.whole.variants:  # in the study's order, whichever part came first
        tasks, variants = [*(plan.whole.tasks or ()), *plan.params.known_tasks], list(plan.whole.variants)
        entries.sort(key=lambda entry: (tasks.index(entry.task), variants.index(entry.variant), entry.seed))
    return _listing(manifest, entries, [entry for entry in candidates if entry not in current], schedule)


def _listing(manifest: Manifest, entries: list[Entry], outdated: list[Entry], schedule: Schedule) -> Manifest:
    """A part's manifest with these entries."""
    ids = {entry.trial_id for entry in entries}
    records = {trial_id: schedule.records[trial_id] for trial_id in ids & schedule.records.keys()}
    records |= schedule.storage.find(ids - records.keys())
    changes = {"part": True, "entries": entries, "outdated": outdated, "results": results_digest(records)}
    return manifest.model_copy(update=changes)


def _earlier_parts(plan: Plan) -> Manifest | None:
    """The manifest of the parts that ran here or else, as in a clone, of those that were exported."""
    files = manifest_files(plan.workspace, plan.name)
    found = map(_read, [files.parts, files.apart, files.exported])
    return next((manifest for manifest in found if manifest and manifest.part), None)


def _still_current(earlier: list[Entry], schedule: Schedule) -> list[Entry]:
    """The earlier trials that may stand beside these: on every task, they must have today's settings, code and data."""
    plan, current = schedule.plan, []
    for task in dict.fromkeys(entry.task for entry in earlier):
        entries = [entry for entry in earlier if entry.task == task]
        if task_file(plan.workspace.prepared / task).exists():
            current += _planned_alike(entries, schedule)
        else:
            current += _configured_alike(entries, schedule)
    return current


def _configured_alike(entries: list[Entry], schedule: Schedule) -> list[Entry]:
    """Those of one task's entries that have today's code and settings. Without prepared data, no more can be told."""
    plan, task = schedule.plan, entries[0].task
    try:
        variants = Preflight(plan.workspace, plan.source, Part(tasks=(task,), set=plan.part.set)).variants_on(task)
    except UserError:  # the study has lost the task
        return []
    records = schedule.storage.find({entry.trial_id for entry in entries})
    recorded = [entry for entry in entries if entry.variant in variants and entry.trial_id in records]
    return [entry for entry in recorded if variants[entry.variant].describes(records[entry.trial_id].trial)]


def _planned_alike(entries: list[Entry], schedule: Schedule) -> list[Entry]:
    """Those of one task's entries that a sweep would plan today too."""
    plan, variants = schedule.plan, tuple(dict.fromkeys(entry.variant for entry in entries))
    seeds = tuple({entry.seed for entry in entries})
    part = replace(plan.part, tasks=(entries[0].task,), variants=() if plan.space else variants, seeds=seeds)
    try:
        own = Plan(plan.workspace, plan.source, part)
        winners = (job for final in schedule.finals[:1] for job in own.winner_jobs(final.point))
        planned = [job.entry for job in (winners if plan.space else own.variant_jobs())]
    except UserError:  # a variant is gone, or its table is stale, which must not cost the others their place
        groups = [[entry for entry in entries if entry.variant == name] for name in variants]
        planned = [entry for group in groups if group != entries for entry in _planned_alike(group, schedule)]
    return [entry for entry in entries if entry in planned]


def _read(file: Path) -> Manifest | None:
    return read_stored(Manifest, file, "Delete it, and run this again.") if file.exists() else None


def _write(manifest: Manifest, file: Path) -> None:
    write_text(file, f"{manifest.model_dump_json(indent=1)}\n")
