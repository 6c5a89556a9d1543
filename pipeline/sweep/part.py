"""Part of a study: some of its tasks and variants, other seeds, or other settings."""

from dataclasses import dataclass, field
from typing import Any

from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.workspace.params import Params

from .study import Study


@dataclass(frozen=True)
class Part:
    """What the flags of `mpsim sweep` choose. Whatever is empty stays as the study has it."""

    tasks: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    set: dict[str, Any] = field(default_factory=dict)

    def name(self, study: str) -> str:
        """The name under which the part's results are kept."""
        return study

    def of(self, study: Study, params: Params, where: str) -> Study:
        """The study that has just these trials."""
        variants = study.variants and {name: study.variants[name] for name in self.variants or study.variants}
        chosen = {"tasks": self.tasks or study.tasks, "seeds": self.seeds or study.seeds, "variants": variants}
        return study.model_copy(update=chosen | {"set": merge(study.set, self.set)})


WHOLE = Part()
