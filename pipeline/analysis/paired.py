"""A variant and its baseline on the same pairs and seeds, with how well each did on every pair."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpsim.model.tasks.calibration import threshold_of
from mpsim.model.tasks.kinds import Floats, TaskKind, kind_of
from mpsim.model.tasks.metrics import Metric, group_rows, metric_named
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.trial.manifest import Entry, Manifest, factors_in
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task
from mpsim.pipeline.workspace.system_copies import edited_since

from .recorded import check_prepared, exported_whole, find_studies, finished_records, other_pairs

logger = logging.getLogger(__name__)

# Within a band of labels r says little, and a squared error would let a few pairs decide.
ABSOLUTE_ERROR = Metric("Mean absolute error", lower_is_better=True)


class Side(NamedTuple):
    """One variant's trials, by seed.

    `scores` is [seeds, pairs] or [seeds, pairs, classes]. `values` is [seeds, units], in the task's `measure`.
    """

    name: str
    records: list[Record]
    scores: Floats
    values: Floats


@dataclass(frozen=True, eq=False)
class PairedPredictions:
    """Two variants on one split of a task. Its units are the pairs or, in a ranking, the groups."""

    study: str
    task: Task
    split: str
    baseline: Side
    variant: Side

    @property
    def kind(self) -> TaskKind:
        return kind_of(self.task.target)

    @property
    def pairs(self) -> Pairs[Sentence]:
        return self.task.splits[self.split]

    @property
    def measure(self) -> Metric:
        """What the mean of some units' values is."""
        return metric_named(self.kind.headline) if self.kind.label_names else ABSOLUTE_ERROR

    @cached_property
    def units(self) -> list[list[int]]:
        """The rows of each unit."""
        return group_rows(self.pairs.groups or range(len(self.pairs)))

    @property
    def changes(self) -> Floats:
        """[seeds, units]: the variant's values less the baseline's."""
        return self.variant.values - self.baseline.values


def load_paired(
    workspace: Workspace,
    study: str,
    task: str | None = None,
    variant: str | None = None,
    baseline: str | None = None,
    split: str | None = None,
) -> PairedPredictions:
    """Read the records of two variants, for the seeds that both finished.

    Args:
        workspace: Where the study ran, or has its exports.
        study: The study's name.
        task: One of its tasks. None will do if it has only one.
        variant: One of its variants. None will do if there is only one beside the baseline.
        baseline: The variant to compare with. By default, the one that the report takes.
        split: `dev` or `test`. By default `test`, if the task has one.
    """
    (manifest,) = find_studies(workspace, study)
    try:
        sides = _chosen_entries(manifest, task, variant, baseline)
    except UserError:
        whole = exported_whole(workspace, manifest)
        if whole is None:
            raise
        logger.info(
            f"Only part of study '{manifest.study}' has run here, so this reads the one in {workspace.reports}."
        )
        sides = _chosen_entries(whole, task, variant, baseline)
    task = sides[0][0].task
    before, after = _paired_records(workspace, sides)
    check_prepared(workspace, task)
    prepared = load_task(workspace, task)
    scored = before[0].result.predictions
    split = split or ("test" if "test" in scored else "dev")
    if split not in scored:
        raise UserError(
            f"The trials of study '{manifest.study}' scored no {split} pairs of '{task}'. Leave out --split."
        )
    if not all(record.trial.was_scored_on(prepared, split) for record in before + after):
        raise UserError(other_pairs(manifest.study, task, split))
    base, other = (
        _side(entries[0].variant, records, prepared, split)
        for entries, records in zip(sides, (before, after), strict=True)
    )
    return PairedPredictions(manifest.study, prepared, split, base, other)


def _chosen_entries(
    manifest: Manifest, task: str | None, variant: str | None, baseline: str | None
) -> list[list[Entry]]:
    """The final trials of the baseline, and then those of the variant."""
    where = f"Study '{manifest.study}'" + (", of which only a part has run here," if manifest.part else "")
    if manifest.kind != "variants":
        raise UserError(f"{where} is a {manifest.kind}, and has no baseline. Name its winner in a study of variants.")
    entries = [entry for entry in manifest.entries if entry.final]
    of_variant = [entry for entry in entries if entry.variant == variant and task is None]  # it may have just one task
    task = _choose(task, [entry.task for entry in of_variant or entries], "task", where)
    entries = [entry for entry in entries if entry.task == task]
    names = [entry.variant for entry in entries]
    where = f"{where} on {task}"
    baseline = _choose(
        baseline or (manifest.baseline if manifest.baseline in names else names[0]), names, "variant", where
    )
    others = [name for name in names if name != baseline]
    if not others:
        raise UserError(f"{where} has only the variant '{baseline}'. Sweep another one, to compare it with that.")
    if variant == baseline:
        raise UserError(f"'{variant}' is the baseline. Name another --variant, or another --baseline.")
    variant = next((name for name in others if set(factors_in(name)) == set(factors_in(variant or ""))), variant)
    variant = _choose(variant, others, "variant", where)
    return [[entry for entry in entries if entry.variant == name] for name in (baseline, variant)]


def _choose(given: str | None, names: Sequence[str], noun: str, where: str) -> str:
    choices = list(dict.fromkeys(names))
    if not choices:
        raise UserError(f"{where} has no final trials. Sweep it to its end.")
    if given is None and len(choices) > 1:
        raise UserError(f"{where} has several {noun}s. Name one with --{noun}: {', '.join(choices)}.")
    if given is not None and given not in choices:
        raise UserError(f"{where} has no {noun} '{given}'. {suggestion(given, choices)}")
    return given or choices[0]


def _paired_records(workspace: Workspace, sides: Sequence[Sequence[Entry]]) -> list[list[Record]]:
    records = finished_records(workspace, (entry for entries in sides for entry in entries))
    finished = [{one.seed: records[one.trial_id] for one in entries if one.trial_id in records} for entries in sides]
    seeds = sorted(finished[0].keys() & finished[1].keys())
    if not seeds:
        names = " and ".join(f"'{entries[0].variant}'" for entries in sides)
        raise UserError(f"{names} have no finished trials with the same seed. Sweep the study again.")
    edited = edited_since(workspace, (record.trial.code for record in records.values()))
    for system in sorted({record.trial.system for record in records.values() if record.trial.code in edited}):
        logger.warning(f"{system} has been edited since these trials ran. Sweep the study again for today's errors.")
    return [[by_seed[seed] for seed in seeds] for by_seed in finished]


def _side(name: str, records: list[Record], task: Task, split: str) -> Side:
    kind, pairs = kind_of(task.target), task.splits[split]
    scores = np.array([record.result.predictions[split] for record in records])
    if not kind.label_names:
        return Side(name, records, scores, np.abs(scores - pairs.gold))
    # Accuracy and MAP are plain means, so a unit's influence on them is its own score.
    thresholds = [threshold_of(record.result.calibration) for record in records]
    return Side(name, records, scores, kind.influence(kind.headline, scores, pairs.gold, thresholds, pairs.groups))
