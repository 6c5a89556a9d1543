"""What the user gave `mpsim train` besides the pairs, checked before any work."""

import logging
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.build import FullEmbedding, build_embedding
from mpsim.pipeline.embeddings.settings import ENCODERS, stage_of
from mpsim.pipeline.systems import BUILT_IN, FINE_TUNED
from mpsim.pipeline.systems.registry import SystemSpec, find_system, unused_settings
from mpsim.pipeline.workspace.params import ALL_TASKS, Choice, Params, Resolved, edited_settings, load_params

from .auto import AUTO, selected_system
from .start import Start

logger = logging.getLogger(__name__)

_WORKSPACE_ONLY = {"tasks", "tuned", "studies"}


class TrainSettings:
    """A system, perhaps a params file and a saved model to `start` from, and the `assignments` of `--set`.

    Attributes:
        is_auto: Whether the data decides the system and its recipe. Until then, `system` is the cross-encoder.
        written: The settings that the user chose, by dotted key: those of `--set`, and what the file changes.
    """

    def __init__(
        self, system: str, file: Path | None, assignments: Mapping[str, Any], start: Path | None = None
    ) -> None:
        self._assigned = merge(assignments)
        for key in self._assigned.keys() & _WORKSPACE_ONLY:
            raise UserError(
                f"--set {key}: that section is for a workspace's stages. `mpsim train` takes its data from flags, "
                "and its settings from keys such as train.epochs."
            )
        named = [] if system == AUTO else [find_system(system, Path())]
        self.start = Start.read(start) if start else None
        self.params = load_params(file, merge(assignments, self.start.settings if self.start else {}), *named)
        self._file, self.folder = file, file.parent if file else Path()
        edits = _edits(load_params(file, None, *named)) if file else {}
        self.written = edits | flatten(self._assigned)

        selected = None if named else selected_system(self.written)
        if not (named or selected or start or self.named_encoder) and any(key.startswith("train.") for key in edits):
            selected = Choice("system", "mpcnn", f"{file} changes the section train, whose values are MP-CNN's")
        if selected:
            logger.info(str(selected))
        self.is_auto = not (named or selected)
        self._take(named[0] if named else find_system(selected.value if selected else "cross_encoder"), self._assigned)
        if self.start and (self.system.name not in FINE_TUNED or self.named_encoder):
            raise UserError("--start goes on fine-tuning a model's own encoder. Leave out other systems and encoders.")

    @property
    def name(self) -> str:
        """The system, as the user would call it."""
        return AUTO if self.is_auto else self.system.name

    @property
    def named_encoder(self) -> str | None:
        """The encoder of which the user has set anything, if any."""
        return next((name for name in ENCODERS for key in self.written if key.startswith(f"embeddings.{name}.")), None)

    def with_defaults(self, system: str, defaults: Mapping[str, Any]) -> Self:
        """These settings for a built-in system, with `defaults` below those that the user chose."""
        changed = copy(self)
        chosen = {
            key: value for key, value in self.written.items() if value is not None and key.split(".")[0] != "tuned"
        }
        changed._take(find_system(system), merge(self.overrides, defaults, chosen))
        return changed

    def alone(self, system: str, settings: Mapping[str, Any]) -> Self:
        """Another system with just these settings, on the same embeddings."""
        changed = copy(self)
        changed._take(find_system(system), merge(settings))
        return changed

    def resolve(self, task: Task) -> Resolved:
        """The settings for this task. A file's name must not select what is `tuned` for a task of that name."""
        return self.params.resolve(self.system, replace(task, name=""), self.overrides, "--set")

    def embedding(self, name: str, train: Pairs[Sentence]) -> FullEmbedding:
        return build_embedding(name, train, self.params.embeddings, self.params.download.source, self.folder)

    def warn_of_unused(self) -> None:
        """Warn of the user's settings that have no effect on the system."""
        self._warn_of_unused("--set", self._assigned)
        if self._file:
            for key, text in load_params(self._file, None, self.system).without_effect(self.system, [ALL_TASKS]):
                if key not in flatten(self.overrides):
                    logger.warning(f"{self._file}: {text}")
            # A params file may serve all systems, so only what it changes for this one counts.
            self._warn_of_unused(f"{self._file}:", edited_settings(self.system, read_yaml(self._file)))

    def warn_of_unsuited(self, task: Task) -> None:
        """Warn of the user's settings that this kind of task has no use for."""
        kind, written = kind_of(task.target), flatten(self.system.own_settings(self._assigned))
        if written.get("train.swap") and kind.ordered:
            logger.warning("train.swap has no effect: in this kind of task, the order of the two sentences matters.")
        if "train.balance_classes" in written and kind.grouped:
            logger.warning("train.balance_classes has no effect: in a ranking, right and wrong answers weigh the same.")
        if "train.ranking_loss" in written and task.target.kind != "ranking":
            logger.warning("train.ranking_loss has no effect: without --group-column, this is no task of ranking.")

    def _take(self, system: SystemSpec, overrides: Mapping[str, Any]) -> None:
        self.system, self.overrides = system, system.own_settings(overrides)
        self._settings = self.params.settings(system, "", self.overrides, "--set")
        # The system before the data has decided anything, which already knows what it reads.
        self.unresolved = system.build(self._settings, "--set")
        for name in self.unresolved.needs().tables:
            self.params.embeddings.check_name(name)

    def _warn_of_unused(self, where: str, written: Mapping[str, Any]) -> None:
        called = f"--system {self.system.name}"
        for text in unused_settings(self.system, written, [self._settings], called):
            logger.warning(f"{where} {text}")
        read = set(map(stage_of, self.unresolved.needs().tables))
        if "paragram" in read and not self.params.embeddings.paragram.names_a_file:
            read.add("glove")  # they start from it
        for name in sorted(written.get("embeddings", {}).keys() - read):
            logger.warning(f"{where} embeddings.{name} has no effect: it is not among the inputs of {called}.")


def _edits(params: Params) -> dict[str, Any]:
    """The settings in which a file departs from the shipped one, of those that `train` reads."""
    parts: dict[str, Any] = {"download": {"source"}, "embeddings": True}
    usual = flatten(Params().model_dump(include=parts))
    edits = {key: value for key, value in flatten(params.model_dump(include=parts)).items() if value != usual[key]}
    for name in BUILT_IN:
        edits |= edited_settings(find_system(name), params.model_extra or {})
    return edits | flatten(
        {"tuned": {name: own[ALL_TASKS] for name, own in params.tuned.items() if own.get(ALL_TASKS)}}
    )
