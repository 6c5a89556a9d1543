"""Write a sweep's manifest. The parts of a study add up in one of their own, and leave the whole's alone."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.trial.manifest import Entry, Manifest, results_digest

from .manifest_files import manifest_files
from .part import covers, place
from .plan import Plan
from .schedule import Schedule

logger = logging.getLogger(__name__)


def write_manifest(schedule: Schedule) -> None:
    plan, manifest = schedule.plan, schedule.manifest()
    whole_file, parts, *_ = manifest_files(plan.workspace, plan.name)
    if plan.study is plan.whole:
        _write(manifest, whole_file)
        needless = (part := _read(parts)) and covers(manifest, part)
    else:
        _write(part := _with_earlier_parts(manifest, schedule), parts)
        needless = (whole := _read(whole_file)) and all(entry in whole.entries for entry in part.entries)
    if needless:
        parts.unlink()


def _with_earlier_parts(manifest: Manifest, schedule: Schedule) -> Manifest:
    plan = schedule.plan
    taken = {*map(place, manifest.entries)}
    earlier = [entry for entry in _earlier_entries(plan) if place(entry) not in taken]
    current = list(_still_current(earlier, schedule))
    if outdated := len(earlier) - len(current):
        logger.info(
            f"Reports now leave out {counted(outdated, 'outdated trial')} of earlier parts. Their records stay."
        )
    entries = [*manifest.entries, *current]
    if plan.whole.variants:  # in the study's order, whichever part came first
        tasks, variants = [*(plan.whole.tasks or ()), *plan.params.known_tasks], list(plan.whole.variants)
        entries.sort(key=lambda entry: (tasks.index(entry.task), variants.index(entry.variant), entry.seed))
    records = schedule.records | schedule.storage.find({entry.trial_id for entry in current})
    return manifest.model_copy(update={"part": True, "entries": entries, "results": results_digest(records)})


def _earlier_entries(plan: Plan) -> list[Entry]:
    """Those of the parts that ran here or else, as in a clone, of those that were exported."""
    files = manifest_files(plan.workspace, plan.name)
    found = map(_read, [files.parts, files.apart, files.exported])
    return next((manifest.entries for manifest in found if manifest and manifest.part), [])


def _still_current(earlier: list[Entry], schedule: Schedule) -> Iterator[Entry]:
    """The earlier trials that may stand beside these: on one task, all must have today's settings, code and data."""
    plan, known = schedule.plan, schedule.plan.whole.variants or ()
    for task in dict.fromkeys(entry.task for entry in earlier):
        entries = [entry for entry in earlier if entry.task == task]
        if task in plan.tasks:
            yield from _planned_alike(entries, schedule)
        elif task in plan.params.known_tasks:
            yield from (entry for entry in entries if entry.variant in known)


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
