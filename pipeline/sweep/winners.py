"""Variants that are the winner of a grid or a search: `tuned: {winner: sick-search}`.

The winner is that of the search's manifest, and so the one that its report names.
"""

import os
from collections.abc import Collection
from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import read_stored, safe_name
from mpsim.pipeline.core.text import command
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.stats.ranking import Ranking, recorded_candidates
from mpsim.pipeline.systems.registry import is_file_name
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.exported import read_records
from mpsim.pipeline.trial.manifest import Entry, Manifest
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from .space import settings_at
from .study import InlineStudy, Part, Study, Variant, load_study


class UnfinishedSearch(UserError):
    """A search exists, and has no winner until a sweep has run it."""


def with_winners(
    study: Study, selected: Collection[str], workspace: Workspace, tracker: Tracker, where: str
) -> tuple[Study, dict[str, str]]:
    """The study with its winners' systems and settings written out, and why each of its other winners must wait.

    Only the `selected` variants can wait or raise UserError, so that a part of the study needs no other search.
    """
    if not study.variants:
        return study, {}
    variants, waiting = dict(study.variants), {}
    for name, variant in study.variants.items():
        try:
            variants[name] = _written_out(variant, workspace, tracker)
        except UserError as error:
            if name not in selected:
                continue
            message = f"{where}, variant {name}: winner: {error}"
            if not isinstance(error, UnfinishedSearch):
                raise UserError(message) from None
            waiting[name] = message
    return study.model_copy(update={"variants": variants}), waiting


def searches_to_run_first(workspace: Workspace, source: Path | InlineStudy, part: Part) -> list[Path]:
    """The searches whose winners a study takes, and which may have been edited since they ran here.

    In a stage of DVC, also those that are listed and have not run: DVC gives their own stages no precedence.
    """
    variants = load_study(source).variants or {}
    named = dict.fromkeys(one.winner for name, one in variants.items() if name in (part.variants or variants))
    listed = load_params(workspace.params).studies if "DVC_STAGE" in os.environ else ()
    due = [name for name in named if name and (name in listed or (workspace.manifests / f"{name}.json").is_file())]
    files = [workspace.study_file(name) for name in due]
    return [file for file in files if file.is_file() and load_study(file).kind != "variants"]


def _written_out(variant: Variant, workspace: Workspace, tracker: Tracker) -> Variant:
    search = variant.winner
    if search is None:
        return variant
    manifest, file = _manifest_of(search, workspace), workspace.study_file(search)
    if manifest is None and not file.is_file():
        files = [*workspace.study_files.values(), *workspace.manifests.glob("*.json")]
        names = {each.stem for each in (*files, *workspace.reports.glob("manifests/*.json"))}
        raise UserError(
            f"there is no study '{search}'. {suggestion(search, names)} "
            "If its file lies elsewhere, run it first: mpsim sweep FILE"
        )
    if (manifest or load_study(file)).kind == "variants":
        raise UserError(f"{search} is no grid or search, so it has no winner.")

    rerun = command("mpsim", "sweep", search)
    if not file.is_file():
        rerun = f"mpsim sweep FILE, or mpsim.run_study(STUDY, name={search!r})"
    best = _best(manifest, workspace, tracker) if manifest else None
    if manifest is None or best is None:
        raise UnfinishedSearch(f"{search} has not finished, so it has no winner yet. Run it first: {rerun}")
    defaults = manifest.defaults.get(best.system)
    if defaults is None:
        raise UnfinishedSearch(f"an earlier release ran {search}. Run it again, which trains nothing twice: {rerun}")

    system = str(workspace.resolve(defaults.system)) if is_file_name(defaults.system) else defaults.system
    settings = merge(defaults.set, settings_at(best.point), variant.set)
    return Variant(system=system, tasks=variant.tasks, set=settings)


def _manifest_of(search: str, workspace: Workspace) -> Manifest | None:
    """The workspace's own manifest or, as in a clone, the exported one."""
    for file in (workspace.manifests / f"{search}.json", workspace.reports / "manifests" / f"{safe_name(search)}.json"):
        if file.is_file():
            manifest = read_stored(Manifest, file, "Run its study again, or delete it.")
            if manifest.entries:  # an unused stage leaves an empty one
                return manifest
    return None


def _best(manifest: Manifest, workspace: Workspace, tracker: Tracker) -> Entry | None:
    """An entry of the winner. There is none while a trial lacks its record, since that one might have won."""
    finals = [entry for entry in manifest.entries if entry.final]
    if finals:
        return finals[0]
    entries = {entry.trial_id: entry for entry in manifest.entries}
    records = tracker.read(entries, strict=False)
    if entries.keys() - records.keys():
        records = read_records(workspace.reports) | records
    if entries.keys() - records.keys():
        return None
    best = Ranking(recorded_candidates(manifest, records), manifest.objectives).best
    return entries[best.id] if best else None
