"""Part of a study: some of its tasks and variants, other seeds, or other settings."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten, merge


@dataclass(frozen=True)
class Part:
    """A filter on a study, from the flags of `mpsim sweep`. Whatever is empty stays as the study has it."""

    tasks: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    set: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """What `set` changes, by dotted key."""
        return dict(sorted(flatten(merge(self.set)).items()))

    @property
    def assignments(self) -> str:
        """What `set` changes, in words."""
        return ", ".join(f"{key}={json.dumps(value, default=str)}" for key, value in self.settings.items())

    def name(self, study: str) -> str:
        """The name under which the results are kept. Other settings make another study."""
        return safe_name(f"{study} {self.assignments}") if self.set else study

    def select(
        self, tasks: Sequence[str], variants: Mapping[str, Collection[str]], where: str
    ) -> list[tuple[str, str]]:
        """The chosen pairs of a task and a variant, given a study's tasks and the tasks of each of its variants."""
        _check_names("task", self.tasks, tasks, where)
        _check_names("variant", self.variants, variants, where)
        tasks = [task for task in tasks if task in (self.tasks or tasks)]
        names = [name for name in variants if name in (self.variants or variants)]
        selected = [(task, name) for task in tasks for name in names if task in variants[name]]
        for name in self.variants:
            if not any(name == chosen for _, chosen in selected):
                raise UserError(
                    f"--variant: in {where}, {name} runs only on {', '.join(variants[name])}, "
                    f"and not on {', '.join(tasks)}. Choose another variant or task."
                )
        for task in self.tasks:
            if not any(task == chosen for chosen, _ in selected):
                raise UserError(f"--task: in {where}, none of {', '.join(names)} runs on {task}. Leave that task out.")
        if not selected:
            raise UserError(f"{where}: no variant applies to the tasks {', '.join(tasks)}. Check their 'tasks'.")
        return selected


WHOLE = Part()


def parse_seeds(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise UserError(f"--seeds {text:.80}: expected whole numbers between commas, such as 1,2.") from None


def _check_names(kind: str, names: Collection[str], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"--{kind}: {where} runs no {kind} '{name}'. {suggestion(name, known)}")
