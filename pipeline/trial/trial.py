"""A trial, and its id."""

from collections.abc import Iterable, Mapping
from typing import Any

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict, flatten, merge
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems.registry import SystemSpec

from .identity import ADDED_SETTINGS, system_code, vector_code

_INPUTS = {
    **{split: f"the {split} pairs" for split in ("train", "dev", "test")},
    **{name: f"the {name}" for name in ("parse", "tracks", "encoder")},
    "vector_code": "the code that computes vectors",
}


class Trial(Strict):
    """One training run, given as all that can change its result. Only a `final` trial sees the test pairs."""

    system: str
    task: str
    target: Target
    settings: dict[str, Any]
    seed: int
    fold: Fold | None
    final: bool
    inputs: dict[str, str]
    code: str

    @property
    def id(self) -> str:
        # Without defaults, so that a field added with one leaves the ids of stored records as they are.
        return value_digest(self.model_dump(mode="json", exclude_defaults=True))


def plan_trial(
    system: SystemSpec,
    settings: Mapping[str, Any],
    task: Task,
    *,
    seed: int,
    fold: Fold | None = None,
    final: bool = False,
) -> Trial:
    """The trial of these resolved settings (see `Params.settings`) on this task, with today's code."""
    needs = system.build(settings).needs()
    for name in needs.tables:
        if name not in task.tables:
            raise UserError(f"Task {task.name} has no vectors named '{name}'. {suggestion(name, task.tables)}")
    inputs = task.digests(needs.tables, parse=needs.parse, with_test=final)
    if computed := computing_classes(task, needs.tables):
        inputs["vector_code"] = vector_code(system, computed).digest
    return Trial(
        system=system.name,
        task=task.name,
        target=task.target,
        settings=merge(
            {key: value for key, value in flatten(settings).items() if (key, value) not in ADDED_SETTINGS.items()}
        ),
        seed=seed,
        fold=fold,
        final=final,
        inputs=inputs,
        code=system_code(system).digest,
    )


def computing_classes(task: Task, tables: Iterable[str]) -> frozenset[type]:
    """Those of these embeddings that compute vectors during a trial. A plain table's digest covers all of its own."""
    return frozenset(type(task.tables[name]) for name in tables) - {EmbeddingTable}


def differences(old: Trial, new: Trial) -> list[str]:
    """In words, what makes `new` another trial than `old`, which has the same task, seed and fold."""
    before, after = flatten(old.settings), flatten(new.settings)
    inputs = [key for key in old.inputs | new.inputs if old.inputs.get(key) != new.inputs.get(key)]
    return [
        *["the code"] * (old.code != new.code),
        *(f"the setting {key}" for key in before | after if before.get(key, ...) != after.get(key, ...)),
        *["the score range"] * (old.target != new.target),
        *(_INPUTS.get(key, f"the {key} vectors") for key in inputs),
    ]
