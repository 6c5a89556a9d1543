"""Write a study's manifest. A whole sweep lists exactly the study's trials, and a part adds to those that are there."""

import logging
from collections import Counter, defaultdict
from contextlib import suppress

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.trial.manifest import Entry, Manifest, results_digest
from mpsim.pipeline.workspace.preparation import Preparation

from .manifest_files import claim_name, manifest_files
from .part import WHOLE
from .plan import Configuration, Plan
from .schedule import Schedule

logger = logging.getLogger(__name__)


def write_manifest(schedule: Schedule) -> None:
    plan = schedule.plan
    manifest = plan.manifest(schedule.jobs, schedule.records)
    earlier = _earlier_entries(plan)
    if plan.part != WHOLE:
        manifest = _with_earlier_parts(manifest, earlier, schedule)

    # MLflow knows a trial by one variant alone, so only the manifest can tell of another that shared it.
    uses = Counter(entry.trial_id for entry in earlier)
    shared = [entry for entry in earlier if uses[entry.trial_id] > 1 and entry.final]
    outdated = [*manifest.outdated, *(entry for entry in shared if entry not in manifest.entries + manifest.outdated)]
    manifest = manifest.model_copy(update={"outdated": outdated})

    claim_name(plan.workspace, plan.name, plan.source)
    write_text(manifest_files(plan.workspace, plan.name).local, f"{manifest.model_dump_json(indent=1)}\n")


def _earlier_entries(plan: Plan) -> list[Entry]:
    """The entries of the study's manifest or, as in a clone, of an exported part."""
    files = manifest_files(plan.workspace, plan.name)
    for file in (files.local, files.apart, files.exported):
        with suppress(OSError, UserError):  # a damaged manifest is replaced
            manifest = read_stored(Manifest, file, "")
            if manifest.entries and (manifest.part or file == files.local):
                return [*manifest.entries, *manifest.outdated]
    return []


def _with_earlier_parts(manifest: Manifest, earlier: list[Entry], schedule: Schedule) -> Manifest:
    """A part's manifest, with those of the earlier entries that still have today's code, settings and data."""
    plan, taken = schedule.plan, {entry.place for entry in manifest.entries}
    groups = defaultdict(list)
    for entry in earlier:
        if entry.place not in taken:
            groups[entry.task, entry.variant].append(entry)
    order = plan.select(WHOLE)
    current = [entry for key in order if key in groups for entry in _still_current(groups[key], schedule)]
    taken |= {entry.place for entry in current}
    outdated = [entry for entry in earlier if entry.place not in taken]
    if outdated:
        logger.info(f"Reports leave out {counted(len(outdated), 'outdated trial')} of this study. Their records stay.")

    ranked = [entry for entry in manifest.entries if not entry.final]
    finals = [entry for entry in (*manifest.entries, *current) if entry.final]
    finals.sort(key=lambda entry: (order.index((entry.task, entry.variant)), entry.seed))
    whole = {(task, variant, seed) for task, variant in order for seed in plan.whole.seeds_on(task)}
    records = schedule.records | schedule.tracker.read({entry.trial_id for entry in current}, strict=False)
    changes = {
        "part": bool(plan.part.set) or not whole <= taken,
        "entries": ranked + finals,
        "outdated": outdated,
        "results": results_digest(records),
    }
    return manifest.model_copy(update=changes)


def _still_current(entries: list[Entry], schedule: Schedule) -> list[Entry]:
    """Those of one variant's entries on one task that a sweep would plan today too."""
    plan, task = schedule.plan, entries[0].task
    try:
        if task not in plan.params.known_tasks or (plan.space and not schedule.finals):
            return []
        if plan.space:
            configuration = plan.configure_point(schedule.finals[0].point)
        else:
            configuration = plan.configure_variant(task, entries[0].variant)
        if Preparation(plan.workspace, plan.params, {task: configuration.tables}):
            return _configured_alike(entries, configuration, schedule)
        planned = [job.entry for job in plan.final_jobs(configuration, {entry.seed for entry in entries})]
    except UserError:  # the variant now has a mistake, or its data is out of date
        return []
    return [entry for entry in entries if entry in planned]


def _configured_alike(entries: list[Entry], configuration: Configuration, schedule: Schedule) -> list[Entry]:
    """The entries that have today's code and settings. Without prepared data, no more can be told."""
    records = schedule.tracker.read({entry.trial_id for entry in entries}, strict=False)
    alike = {key for key, record in records.items() if schedule.plan.describes(configuration, record.trial)}
    return list({entry.place: entry for entry in reversed(entries) if entry.trial_id in alike}.values())
