"""A study's manifest: where it and its exports are, how a sweep writes it, and which study owns its name."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, safe_name, write_stored
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.trial.manifest import SYSTEM, Entry, Manifest, results_digest
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from .plan import Job, Plan
from .study import WHOLE, InlineStudy, load_study

logger = logging.getLogger(__name__)

_PARTS = "parts"  # the folder in reports/ for the reports of parts


class ManifestFiles(NamedTuple):
    """The manifest that a study's sweeps write, its export in reports/, and the export in the report of a part."""

    local: Path
    exported: Path
    apart: Path


def manifest_files(workspace: Workspace, study: str) -> ManifestFiles:
    exported = Path("manifests", f"{safe_name(study)}.json")
    return ManifestFiles(
        local=workspace.manifests / f"{study}.json",
        exported=workspace.reports / exported,
        apart=part_report(workspace, study) / exported,
    )


def manifest_folders(workspace: Workspace) -> list[Path]:
    """The folder of the workspace's own manifests, and then those of the exported ones."""
    return [workspace.manifests, *exported_folders(workspace.reports)]


def exported_folders(reports: Path) -> list[Path]:
    return [report / "manifests" for report in all_reports(reports)]


def all_reports(reports: Path) -> list[Path]:
    """The main report's folder, and then those of the parts that have a report of their own."""
    return [reports, *sorted(folder.parent for folder in (reports / _PARTS).glob("*/manifests"))]


def part_report(workspace: Workspace, study: str) -> Path:
    return workspace.reports / _PARTS / safe_name(study)


def read_manifests(folder: Path) -> list[Manifest]:
    found: dict[str, tuple[Path, Manifest]] = {}
    for path in sorted(folder.glob("[!.]*.json")):  # archives made on a Mac put a hidden twin beside each file
        manifest = read_stored(Manifest, path, "Run its study again, or delete it.")
        if manifest.study in found:
            raise UserError(f"{found[manifest.study][0]} and {path} both hold study '{manifest.study}'. Delete one.")
        found[manifest.study] = path, manifest
    return [manifest for _, manifest in found.values() if manifest.entries]  # an unused stage leaves an empty one


def local_manifests(workspace: Workspace) -> tuple[list[Manifest], list[Manifest]]:
    """What has run in a workspace: the manifests for reports/ itself, and the parts that are reported apart.

    A part stands apart if reports/ has the whole study, as in a clone, so that those results stay.
    """
    exported = {one.study for one in read_manifests(workspace.reports / "manifests") if not one.part}
    manifests = read_manifests(workspace.manifests)
    apart = [one for one in manifests if one.part and one.study in exported]
    return [one for one in manifests if one not in apart], apart


def make_manifest(plan: Plan, jobs: Sequence[Job], records: Mapping[str, Record]) -> Manifest:
    """The manifest of these trials. It depends on neither the order in which they ended nor how long they took."""
    study = plan.study
    return Manifest(
        study=plan.name,
        description=study.description,
        kind=study.kind,
        baseline=study.baseline,
        paper=study.paper,
        metric=study.metric,
        margin=study.margin,
        labels=study.labels,
        digits=study.digits,
        factors=list(study.factors or ()),
        combinations=len(study.variants or ()) if study.factors else None,
        objective=plan.objective if plan.space else None,
        second_objective=study.second_objective,
        folds=study.folds,
        tuning_seeds=len(study.ranked_seeds),
        space=plan.space,
        branches=plan.branches if SYSTEM in plan.space else [],
        defaults={each.name: plan.defaults_of(each) for each in plan.systems.values() if plan.space},
        curves=study.curves,
        entries=[job.entry for job in jobs],
        results=results_digest(records),
    )


def write_manifest(plan: Plan, manifest: Manifest) -> None:
    """A whole sweep lists exactly the study's trials, and a part adds to those that are there."""
    earlier = _earlier_entries(plan)
    if plan.part != WHOLE:
        manifest = _with_earlier_parts(plan, manifest, earlier)

    # MLflow knows a trial by one variant alone, so only the manifest can tell of another that shared it.
    uses = Counter(entry.trial_id for entry in earlier)
    shared = [entry for entry in earlier if uses[entry.trial_id] > 1 and entry.final]
    outdated = [*manifest.outdated, *(entry for entry in shared if entry not in manifest.entries + manifest.outdated)]
    manifest = manifest.model_copy(update={"outdated": outdated})

    claim_name(plan.workspace, plan.name, plan.source)
    write_stored(manifest, manifest_files(plan.workspace, plan.name).local, indent=1)


def _earlier_entries(plan: Plan) -> list[Entry]:
    """The entries of the study's manifest or, as in a clone, of an exported part."""
    files = manifest_files(plan.workspace, plan.name)
    for file in (files.local, files.apart, files.exported):
        with suppress(OSError, UserError):  # a damaged manifest is replaced
            manifest = read_stored(Manifest, file, "")
            if manifest.entries and (manifest.part or file == files.local):
                return [*manifest.entries, *manifest.outdated]
    return []


def _with_earlier_parts(plan: Plan, manifest: Manifest, earlier: list[Entry]) -> Manifest:
    """A part's manifest, with those of the earlier entries that still have today's code, settings and data."""
    taken = {entry.place for entry in manifest.entries}
    groups = defaultdict(list)
    for entry in earlier:
        if entry.place not in taken:
            groups[entry.task, entry.variant].append(entry)
    order = plan.select(WHOLE)
    current = [entry for key in order if key in groups for entry in _still_current(plan, groups[key], manifest)]
    taken |= {entry.place for entry in current}
    outdated = [entry for entry in earlier if entry.place not in taken]
    if outdated:
        logger.info(f"Reports leave out {counted(len(outdated), 'outdated trial')} of this study. Their records stay.")

    ranked = [entry for entry in (*manifest.entries, *current) if not entry.final]
    finals = [entry for entry in (*manifest.entries, *current) if entry.final]
    finals.sort(key=lambda entry: (order.index((entry.task, entry.variant)), entry.seed))
    whole = {(task, variant, seed) for task, variant in order for seed in plan.whole.seeds_on(task)}
    records = plan.tracker.read({entry.trial_id for entry in ranked + finals}, strict=False)
    changes = {
        "part": bool(plan.part.set) or not whole <= taken,
        "entries": ranked + finals,
        "outdated": outdated,
        "results": results_digest(records),
    }
    return manifest.model_copy(update=changes)


def _still_current(plan: Plan, entries: list[Entry], manifest: Manifest) -> list[Entry]:
    """Those of one variant's entries on one task that a sweep would plan today too."""
    task, winners = entries[0].task, [entry.point for entry in manifest.entries if entry.final]
    if task not in plan.params.known_tasks or (plan.space and not winners):
        return []
    try:
        configuration = (
            plan.configure_point(winners[0]) if plan.space else plan.configure_variant(task, entries[0].variant)
        )
        finals = plan.final_jobs(configuration, {entry.seed for entry in entries if entry.final})
        planned = [job.entry for job in (*finals, *plan.fold_jobs(configuration))]
    except UserError:  # the variant now has a mistake, or its data is out of date
        return []
    return [entry for entry in entries if entry in planned]


class Owners(Versioned):
    """By name, the file of each study that has run, or None for a mapping. Paths inside the workspace are relative."""

    studies: dict[str, Path | None] = {}


def check_name(workspace: Workspace, name: str, source: Path | InlineStudy) -> None:
    """Refuse a study that would replace the results of another with its name. An exact copy of the other may run."""
    owner = _other_owner(workspace, name, source)
    if owner is None or (isinstance(owner, Path) and _has_same_keys(owner, source)):
        return
    if isinstance(source, Path):
        clash = f"{source}: a study is named after its file, and the name '{name}' belongs to {owner}"
        remedy = f"Rename this file, as to {name}-2{source.suffix}"
    else:
        clash, remedy = f"The name '{name}' belongs to {owner}", "Give `run_study` another name"
    if isinstance(owner, Path):
        takeover = f"To replace that study instead, move or delete {owner}."
    else:
        takeover = f"To replace that study instead, delete {' and '.join(map(str, _results(workspace, name)))}."
    raise UserError(f"{clash}, whose results it would replace.\n{remedy}: no trial is trained twice. {takeover}")


def claim_name(workspace: Workspace, name: str, source: Path | InlineStudy) -> None:
    """Note which study has the name, unless this one only copies the study that has it."""
    if _other_owner(workspace, name, source) is not None:
        return
    file = source.resolve() if isinstance(source, Path) else None
    if file and file.is_relative_to(workspace.root.resolve()):
        file = file.relative_to(workspace.root.resolve())
    write_stored(Owners(studies=_read_owners(workspace) | {name: file}), _owners_file(workspace))


def _other_owner(workspace: Workspace, name: str, source: Path | InlineStudy) -> Path | str | None:
    """The other study that has the name: the one whose results bear it, or else its file in sweeps/."""
    files, owners = [workspace.study_file(name)], _read_owners(workspace)
    if name in owners and _results(workspace, name):
        file = owners[name]
        if file is None:
            return "a study that was given to `run_study`" if isinstance(source, Path) else None
        files.insert(0, workspace.root / file)
    # A file that is gone was moved or renamed, and may be this very one.
    owner = next(filter(Path.is_file, files), None)
    return None if owner and isinstance(source, Path) and owner.samefile(source) else owner


def _results(workspace: Workspace, name: str) -> list[Path]:
    return [file for file in manifest_files(workspace, name) if file.exists()]


def _has_same_keys(file: Path, source: Path | InlineStudy) -> bool:
    with suppress(UserError):
        return load_study(file).model_dump(exclude={"extends"}) == load_study(source).model_dump(exclude={"extends"})
    return False


def _read_owners(workspace: Workspace) -> dict[str, Path | None]:
    file = _owners_file(workspace)
    return read_stored(Owners, file, "Delete it.").studies if file.exists() else {}


def _owners_file(workspace: Workspace) -> Path:
    """The owners are not in the manifests, which DVC deletes before a sweep and reports/ hands to other machines."""
    return workspace.state / "studies.json"
