"""Refuse a `dvc exp run` that would label its results with a setting that its trials don't use."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mpsim.model.training.recipe import PAPER
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import command
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.workspace.dvc_experiment import DvcExperiment
from mpsim.pipeline.workspace.paths import Workspace

from .configurations import Configuration
from .plan import Plan
from .stages import listed_plans
from .study import InlineStudy

_RECIPE = "train.recipe"


class _Override(NamedTuple):
    """A changed `key` that trials lack, and why. The remedy is to set the key `tuned` too, or to leave out `study`."""

    key: str
    reason: str
    tuned: str | None = None
    study: str | None = None


def check_experiment(workspace: Workspace, source: Path | InlineStudy) -> None:
    """Check all the studies of `dvc repro` with this one, so that the first stage says all, before any training."""
    experiment = DvcExperiment.running(workspace)
    if not experiment:
        return
    plan = Plan(workspace, source)
    plans = [plan, *(other for other in listed_plans(workspace, plan.params) if other.name != plan.name)]
    if overrides := list(dict.fromkeys(found for each in plans for found in _overrides(experiment, each))):
        raise UserError(_refusal(experiment, overrides, plan.params.studies))
    if unused := sorted(experiment.changed.keys() - {key for each in plans for key in _used(experiment, each)}):
        raise UserError(
            f"This experiment would show {_assignments(experiment, unused)}, which no trial of "
            f"{', '.join(each.name for each in plans)} uses. Take that out of params.yaml and the command, "
            "or add a study that uses it to `studies`."
        )


def _used(experiment: DvcExperiment, plan: Plan) -> Iterator[str]:
    for each in plan.configurations:
        for setting, value in flatten(each.settings).items():
            keys = experiment.labels(each.system.lineage, each.task, setting)
            yield from (key for key in keys if experiment.changed[key] == value)


def _overrides(experiment: DvcExperiment, plan: Plan) -> Iterator[_Override]:
    """A variant, a point or a task's own settings may depart from the experiment: that is what they are for."""
    for each in plan.configurations:
        varied = _keys_set_by(merge(plan.study.by_task.get(each.task, {}), each.changes))
        for setting, key in experiment.contradicted(each.system.lineage, each.task, each.settings).items():
            if setting not in varied:
                yield _override(plan, each, setting, key)


def _override(plan: Plan, variant: Configuration, setting: str, key: str) -> _Override:
    settings = flatten(variant.settings)
    effect = f"makes {setting} {json.dumps(settings[setting])}"
    if setting in _keys_set_by(plan.study.set):
        return _Override(key, f"the `set` of the study {plan.name} {effect}", study=plan.name)
    if setting in _keys_set_by({_RECIPE: settings.get(_RECIPE)}) - {_RECIPE}:
        return _Override(key, f"{_RECIPE}, which is paper, {effect}. Vary it in a study")
    if layer := plan.params.tuning_layer(variant.system, variant.task, setting, settings[setting]):
        return _Override(key, f"{layer} {effect}", tuned=f"{layer}.{setting}")
    return _Override(key, f"{variant.system.name} {effect}. Write it so")


def _keys_set_by(changes: dict[str, Any]) -> set[str]:
    flat = flatten(merge(changes))
    return flat.keys() | (flatten({"train": PAPER}) if flat.get(_RECIPE) == "paper" else ())


def _refusal(experiment: DvcExperiment, overrides: list[_Override], studies: tuple[str, ...]) -> str:
    shown = _assignments(experiment, list(dict.fromkeys(each.key for each in overrides)))
    reasons = "".join(f"\n  {reason}." for reason in dict.fromkeys(each.reason for each in overrides))
    # With ++, DVC sets a key whether or not params.yaml has it.
    changes = {f"++{each.tuned}": experiment.changed[each.key] for each in overrides if each.tuned}
    if left_out := {each.study for each in overrides}.intersection(studies):
        changes["studies"] = [name for name in studies if name not in left_out]
    words = [word for key, value in changes.items() for word in ("-S", _assignment(key, value))]
    remedy = f"\nTo change it for every trial, add to `dvc exp run`:\n  {command(*words)}" if words else ""
    return (
        f"This experiment would show {shown}, which some of its trials would not use:{reasons}{remedy}\n"
        "To change a setting on one task alone, restore params.yaml and use -S ++tuned.SYSTEM.TASK.KEY=VALUE."
    )


def _assignments(experiment: DvcExperiment, keys: list[str]) -> str:
    return " and ".join(_assignment(key, experiment.changed[key]) for key in keys)


def _assignment(key: str, value: object) -> str:
    return f"{key}={json.dumps(value, ensure_ascii=False, separators=(',', ':'))}"
