"""Find a study's mistakes before anything is downloaded for it."""

from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.preparation import Preparation, check_table

from .design import Design, ResolvedVariant
from .part import WHOLE, Part
from .study import InlineStudy, Variant


class Preflight(Design):
    """A design whose settings are checked too, with the `preparation` that its trials still need."""

    def __init__(self, workspace: Workspace, source: Path | InlineStudy, part: Part = WHOLE) -> None:
        super().__init__(workspace, source, part)
        if part.set:
            self.where += " with --set"
        for each in self.resolved_variants:
            self._check_overrides(each)
            for table in each.system.build(each.settings).needs().tables:
                try:
                    check_table(workspace, each.task, table, self.params.embeddings)
                except UserError as error:
                    raise UserError(f"{self.where}: {error}") from None
        self.preparation = Preparation(workspace, self.params, self.reads)
        if self.space and self.preparation.tasks:
            declared = self.params.known_tasks[self.task_names[0]]
            self._check_held_out(has_dev=bool(declared.dev or declared.holdout))

    def variants_on(self, task: str) -> dict[str, ResolvedVariant]:
        found = {name: self._first_that_suits([each], task) for name, each in (self.study.variants or {}).items()}
        return {name: each for name, each in found.items() if each}

    def _first_that_suits(self, variants: list[Variant], task: str) -> ResolvedVariant | None:
        """As a design's, but it is a mistake if none suits."""
        found, last = super()._first_that_suits(variants, task), variants[-1]
        if not found and (last.tasks is None or task in last.tasks):
            where = f"{self.where}, {self._called(last.set)} on {task}"
            self._settings(self._system(last.system), task, last.set, where)
        return found

    def _check_overrides(self, variant: ResolvedVariant) -> None:
        if keys := sorted(self.part.settings.keys() & flatten(merge(variant.changes)).keys()):
            remedy = "Choose other variants with --variant" if self.study.variants else "Take it out of the study"
            raise UserError(
                f"--set {keys[0]}: {self._called(variant.changes)} of {self.source} sets that itself, so the value "
                f"would have no effect there. {remedy}, or leave the setting out."
            )

    def _called(self, changes: object) -> str:
        names = (name for name, variant in (self.study.variants or {}).items() if variant.set is changes)
        return next((f"variant {name}" for name in names), f"the {self.study.kind}")
