"""Part of a study: some of its tasks and variants, other seeds, or other settings."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten, merge, validate

if TYPE_CHECKING:  # `run_study` makes a Part in the caller's process, which these would cost a second
    from mpsim.pipeline.trial.manifest import Entry, Manifest
    from mpsim.pipeline.workspace.params import Params

    from .study import Study


@dataclass(frozen=True)
class Part:
    """What the flags of `mpsim sweep` choose. Whatever is empty stays as the study has it."""

    tasks: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    set: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """What `set` changes, by dotted key."""
        return dict(sorted(flatten(merge(self.set)).items()))

    def name(self, study: str) -> str:
        """The name under which the part's results are kept. Other settings make another study."""
        return safe_name(f"{study} {self._assignments}") if self.set else study

    def of(self, study: "Study", params: "Params", where: str) -> "Study":
        """The study that has just these trials. It is `study` itself if they are all of its own."""
        changes = self._selection(study, params, where) if self.tasks or self.variants else {}
        if self.seeds and any({*self._checked_seeds()} != {*own} for own in (study.seeds, *study.task_seeds.values())):
            changes |= {"seeds": self.seeds, "task_seeds": {}}
        if self.set:
            description = f"With {self._assignments}. {study.description}".strip()
            changes |= {"set": merge(study.set, self.set), "description": description, "paper": None}
        return study.model_copy(update=changes) if changes else study

    @property
    def _assignments(self) -> str:
        return ", ".join(f"{key}={json.dumps(value, default=str)}" for key, value in self.settings.items())

    def _checked_seeds(self) -> tuple[int, ...]:
        from .study import Study

        return validate(Study, {"seeds": list(self.seeds), "variants": {"full": {}}}, "--seeds").seeds

    def _selection(self, study: "Study", params: "Params", where: str) -> dict[str, Any]:
        """The keys that leave out the other tasks and variants."""
        own_tasks = [task for task in study.tasks or params.tasks if task not in study.skip_tasks]
        _check_names("task", self.tasks, own_tasks, where)
        if not study.variants:
            if self.variants:
                raise UserError(f"--variant: {where} is a {study.kind}, which has no variants. Leave that out.")
            return {}
        _check_names("variant", self.variants, study.variants, where)
        offered = [task for task in own_tasks if task in (self.tasks or own_tasks)]
        runs = {
            name: [task for task in offered if variant.tasks is None or task in variant.tasks]
            for name, variant in study.variants.items()
            if name in (self.variants or study.variants)
        }
        for name in self.variants:
            if not runs[name]:
                raise UserError(
                    f"--variant: in {where}, {name} runs only on {', '.join(study.variants[name].tasks or ())}, "
                    f"and not on {', '.join(offered)}. Choose another variant or task."
                )
        tasks = [task for task in offered if any(task in each for each in runs.values())]
        for task in self.tasks:
            if task not in tasks:
                raise UserError(f"--task: in {where}, none of {', '.join(runs)} runs on {task}. Leave that task out.")
        if offered == own_tasks and len(runs) == len(study.variants):
            return {}
        return {"tasks": tuple(tasks), "variants": {name: study.variants[name] for name in runs if runs[name]}}


WHOLE = Part()


def covers(whole: "Manifest", part: "Manifest") -> bool:
    """Whether a run of the whole study has taken the place of all that a part ran."""
    return {*map(place, part.entries)} <= {*map(place, whole.entries)}


def place(entry: "Entry") -> tuple[object, ...]:
    """A search may draw other points each time, so only the seeds of its winner tell its parts apart."""
    return entry.task, entry.variant, entry.final and entry.seed, entry.final


def _check_names(kind: str, names: Collection[str], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"--{kind}: {where} runs no {kind} '{name}'. {suggestion(name, known)}")


def parse_seeds(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise UserError(f"--seeds {text:.80}: expected whole numbers between commas, such as 1,2.") from None
