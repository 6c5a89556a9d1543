"""A trial, and its id."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mpsim.model.tasks.folds import shuffled
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict, flatten, merge
from mpsim.pipeline.data.task import Fold, StoredTarget, Task
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems.common.sentence_vectors import HasEncoderCorrections, HasEncoderDefaults, Pools
from mpsim.pipeline.systems.interface import System, Training
from mpsim.pipeline.systems.registry import SystemSpec

from .identity import system_code, vector_code

# Each setting that a later release added to a system, by dotted key, with its default, at which the system computes
# as before. At that value it stays out of a trial's id.
ADDED_SETTINGS: dict[str, Any] = {
    "cosine.scale": None,
    "cross_encoder.head": "cosine",
    "cross_encoder.inputs": ["encoder"],
    "cross_encoder.precision": "float32",
    "cross_encoder.update_embeddings": False,
    "mpcnn.block_b_scale": 1.0,
    "mpcnn.cross_width_scale": 1.0,
    "mpcnn.feature_centring": False,
    "mpcnn.feature_dropout": 0.0,
    "mpcnn.horizontal_scale": 1.0,
    "mpcnn.paired_weights": False,
    "train.ranking_loss": "pointwise",
}
_INPUTS = {
    **{split: f"the {split} pairs" for split in ("train", "dev", "test")},
    **{name: f"the {name}" for name in ("parse", "tracks", "encoder")},
    "multilingual": "the multilingual encoder",
    "base_encoder": "the base-sized encoder",
    "pooling": "the encoder's pooling or prompts",
    "vector_code": "the code that computes vectors",
    "corrections": "mpsim, which corrects this result",
}


class Trial(Strict):
    """One training run, given as all that can change its result. Only a `final` trial sees the test pairs."""

    system: str
    task: str
    target: StoredTarget
    settings: dict[str, Any]
    seed: int
    fold: Fold | None
    final: bool
    inputs: dict[str, str]
    code: str

    @property
    def id(self) -> str:
        # Without defaults, so that a field added with one leaves the ids of stored records as they are.
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return value_digest(fields | {"settings": _without_added(fields["settings"])})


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
    needs = (built := system.build(settings)).needs()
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
    if computed := computing_classes(task, needs.tables):
        inputs["vector_code"] = vector_code(system, computed).digest
    if isinstance(built, HasEncoderDefaults):
        settings = merge(settings, built.chosen_settings(task.tables, task.target))
    if isinstance(built, Pools):
        pooling = built.pooling_digest(task.tables, task.target, task.sentences(with_test=final))
        inputs |= {"pooling": pooling} if pooling else {}
    if corrected := corrections(built, task, fold, final):
        inputs["corrections"] = " ".join(corrected)
    return Trial(
        system=system.name,
        task=task.name,
        target=task.target,
        settings=dict(settings),
        seed=seed,
        fold=fold,
        final=final,
        inputs=inputs,
        code=system_code(system).digest,
    )


def corrections(system: System, task: Task, fold: Fold | None, final: bool) -> list[str]:
    """What later releases mended that changes this trial's result. Any other trial keeps the id that it had."""
    found = system.corrections(task.target, task.sentences(with_test=final))
    if isinstance(system, HasEncoderCorrections):
        train, held_out = task.split(fold)
        scored = [pairs for pairs in (task.dev, held_out, task.test if final else None) if pairs is not None]
        found = [*found, *system.encoder_corrections(Training(task.target, train, None, task.tables, seed=0), scored)]
    if fold is None:
        return found
    # The first release dealt each pair on its own.
    one_by_one = np.lexsort((shuffled(len(task.train)), task.train.gold))[fold.index :: fold.count]
    if not np.array_equal(np.flatnonzero(task.held_out(fold)), np.sort(one_by_one)):
        found = [*found, "folds"]
    return [*found, "early-stopping"] if system.selects_on_dev() else found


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
    found = [Difference(field) for field in ("code", "target") if getattr(old, field) != getattr(new, field)]
    for field in ("settings", "inputs"):
        before, after = (flatten(_without_added(getattr(trial, field))) for trial in (old, new))
        found += [Difference(field, key) for key in before | after if before.get(key, ...) != after.get(key, ...)]
    return found


def _without_added(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    return {
        key: _without_added(value, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in settings.items()
        if (prefix + key, value) not in ADDED_SETTINGS.items()
    }
