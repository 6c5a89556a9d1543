"""A trial is a value: all that can change its result, and nothing else."""

import inspect
from functools import cache
from pathlib import Path
from typing import Any

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.source_digest import imported_files, source_digest
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems import find_system
from mpsim.pipeline.systems.interface import Needs

_HERE = Path(__file__).resolve().parent
_PIPELINE = _HERE.parent
_PLUMBING = {_PIPELINE / "core" / f"{name}.py" for name in ("progress", "errors", "files", "stored", "validation")}


class Trial(Strict):
    """A `final` trial scores the test pairs; any other never sees them."""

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
    system: str, settings: dict[str, Any], task: Task, *, seed: int, fold: Fold | None = None, final: bool = False
) -> Trial:
    """The trial of these resolved settings (see `Params.settings`) on this task, with today's code."""
    needs = needs_of(system, settings)
    for name in needs.tables:
        if name not in task.tables:
            raise UserError(f"Task {task.name} has no vectors named '{name}'. {suggestion(name, task.tables)}")
    inputs = task.digests(needs.tables, parse=needs.parse, with_test=final)
    # A plain table's digest covers all its vectors. Other kinds compute some during the trial, so their code counts.
    if kinds := frozenset(type(task.tables[name]) for name in needs.tables) - {EmbeddingTable}:
        inputs["vector_code"] = _code_of(kinds)
    return Trial(
        system=system,
        task=task.name,
        target=task.target,
        settings=settings,
        seed=seed,
        fold=fold,
        final=final,
        inputs=inputs,
        code=code_digest(system),
    )


def needs_of(system: str, settings: dict[str, Any]) -> Needs:
    found = find_system(system)
    return found.needs(found.Settings.model_validate(settings))


def system_files(system: str) -> set[Path]:
    return imported_files(_PIPELINE / "systems" / f"{system}.py")


@cache
def code_digest(system: str) -> str:
    """The digest of the system, all that it imports, and the code that splits its data and scores its results."""
    files = system_files(system) | imported_files(_PIPELINE / "data" / "task.py", _HERE / "fitted.py")
    return source_digest((files | {_HERE / "run.py"}) - _PLUMBING)


@cache
def _code_of(kinds: frozenset[type]) -> str:
    files = imported_files(*(Path(inspect.getfile(kind)).resolve() for kind in kinds))
    return source_digest(file for file in files - _PLUMBING if file.is_relative_to(_PIPELINE.parent))
