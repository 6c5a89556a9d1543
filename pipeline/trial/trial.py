"""A trial, and its id."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import Strict, flatten, with_changes
from mpsim.pipeline.data.task import Fold, StoredTarget, Task
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.upgrade.ids import inputs_across_releases, trial_id

from .calibrated import CALIBRATION
from .identity import system_code, vector_code

_INPUTS = {
    **{split: f"the {split} pairs" for split in ("train", "dev", "test")},
    **{name: f"the {name} encoder" for name in ENCODERS},
    **{name: f"the {name}" for name in ("parse", "tracks", "encoder")},
    "base_encoder": "the base-sized encoder",
    "pooling": "the encoder's pooling or prompts",
    "calibration": "the calibration",
    "vector_code": "the code that computes vectors",
    "corrections": "mpsim, which corrects this result",
}


class Trial(Strict):
    """One training run, given as all that can change its result. Only a `final` trial sees the test pairs.

    `inputs` has digests of the pairs and vectors that it reads, and `code` stands for the code that it runs.
    `id` is a digest of the other fields. It is computed once, for a new trial, and is stored with its record.
    """

    id: str = ""
    system: str
    task: str
    target: StoredTarget
    settings: dict[str, Any]
    seed: int
    fold: Fold | None
    final: bool
    inputs: dict[str, str]
    code: str

    def model_post_init(self, context: Any) -> None:
        if not self.id:
            object.__setattr__(self, "id", trial_id(self.model_dump(mode="json", exclude={"id"})))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy with changes is a new trial, and gets an id of its own."""
        return type(self)(**{**dict(self), "id": "", **update}) if update else super().model_copy(deep=deep)

    def was_scored_on(self, task: Task, split: str) -> bool:
        """Whether its predictions for a split are for the pairs that the task has today, in their order and tracks."""
        if split not in task.splits or (split == "dev" and self.fold):
            return False
        digests = task.digests([], parse=False, with_test=True)
        parts = ["test", "tracks"] if split == "test" else [split]
        return all(self.inputs.get(part) == digests.get(part) for part in parts)


def plan_trial(
    system: SystemSpec,
    settings: Mapping[str, Any],
    task: Task,
    *,
    seed: int,
    fold: Fold | None = None,
    final: bool = False,
) -> Trial:
    """The trial of these resolved settings (see `Params.resolve`) on this task, with today's code."""
    built = system.build(settings)
    needs = built.needs()
    if built.selects_on_dev() and task.dev is None:
        raise UserError(
            f"train.keep: 'best', like any early stopping, needs dev pairs, and {task.name} has none. Folds can't "
            "stand in, since they score the trials. Give it dev pairs or a holdout, or set train.keep to 'last'."
        )
    for name in needs.tables:
        if name not in task.tables:
            raise UserError(f"Task {task.name} has no vectors named '{name}'. {suggestion(name, task.tables)}")
    inputs = task.digests(needs.tables, parse=needs.parse, with_test=final)
    if needs.whole_tables:
        inputs |= {name: task.whole_digest(name) for name in needs.tables}
    if final and fold is None and task.adapts and kind_of(task.target).default_calibration:
        inputs[CALIBRATION] = "dev pairs and folds, smoothed"
    computed = computing_classes(task, needs.tables)
    if computed:
        inputs["vector_code"] = vector_code(system, computed).digest
    settings = with_changes(settings, built.chosen_settings(task.tables, task.target))
    pooling = built.pooling_digest(task.tables, task.target)
    if pooling:
        inputs["pooling"] = pooling
    return Trial(
        system=system.name,
        task=task.name,
        target=task.target,
        settings=dict(settings),
        seed=seed,
        fold=fold,
        final=final,
        inputs=inputs_across_releases(inputs, system.name, built, task, fold, final),
        code=system_code(system).digest,
    )


def computing_classes(task: Task, tables: Iterable[str]) -> frozenset[type]:
    """Those of these embeddings that compute vectors during a trial. A plain table's digest covers all of its own."""
    return frozenset(type(task.tables[name]) for name in tables) - {EmbeddingTable}


class Difference(NamedTuple):
    """One way in which two trials differ: in their `code`, `target`, `settings` or `inputs`, and under which key."""

    field: str
    key: str = ""

    def __str__(self) -> str:
        words = {"code": "the code", "target": "the score range", "settings": f"the setting {self.key}"}
        return words.get(self.field) or _INPUTS.get(self.key, f"the {self.key} vectors")


def differences(old: Trial, new: Trial) -> list[Difference]:
    """What makes `new` another trial than `old`, which has the same task, seed and fold."""
    if old.id == new.id:
        return []
    found = [Difference(field) for field in ("code", "target") if getattr(old, field) != getattr(new, field)]
    for field in ("settings", "inputs"):
        before, after = flatten(getattr(old, field)), flatten(getattr(new, field))
        found += [Difference(field, key) for key in before | after if before.get(key, ...) != after.get(key, ...)]
    return found
