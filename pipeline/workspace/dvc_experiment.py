"""An experiment of `dvc exp run`: what it starts from, and the settings with which DVC labels its results."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.core.yaml_reader import parse_yaml, read_yaml

from .params import Params, tuned_scopes
from .paths import Workspace


@dataclass(frozen=True)
class DvcExperiment:
    """The systems' settings, `tuned` ones too, in which params.yaml has `changed` since the experiment's commit."""

    changed: dict[str, Any]

    @classmethod
    def running(cls, workspace: Workspace) -> Self | None:
        """None outside `dvc exp run`, and in an experiment that changes no such setting."""
        commit = os.environ.get("DVC_EXP_BASELINE_REV")
        if not commit:
            return None
        before = _trial_settings(_committed_params(workspace, commit))
        now = _trial_settings(read_yaml(workspace.params))
        changed = {key: value for key, value in now.items() if key not in before or before[key] != value}
        return cls(changed) if changed else None

    def labels(self, lineage: Sequence[str], task: str, setting: str) -> list[str]:
        """The changed keys that speak for one setting of a system on a task, the most specific last."""
        keys = [setting, *(f"tuned.{system}.{scope}.{setting}" for system, scope in tuned_scopes(lineage, task))]
        return [key for key in keys if key in self.changed]

    def contradicted(self, lineage: Sequence[str], task: str, settings: Mapping[str, Any]) -> dict[str, str]:
        """Each setting of a trial for which the experiment shows another value, with the key that shows it."""
        return {
            setting: keys[-1]
            for setting, value in flatten(settings).items()
            if (keys := self.labels(lineage, task, setting)) and self.changed[keys[-1]] != value
        }


def inherit_journals(workspace: Workspace) -> None:
    """Start the searches of an experiment's copy where the workspace's stand, so that they draw no point anew."""
    if workspace.experiment and not workspace.journals.exists():
        workspace.journals.mkdir(parents=True)
        for file in Workspace(workspace.original).journals.glob("*.json"):
            shutil.copy(file, workspace.journals)


def _committed_params(workspace: Workspace, commit: str) -> Any:
    """A params.yaml that was never committed began as the shipped one."""
    name = f"{commit}:./{workspace.params.name}"
    shown = subprocess.run(["git", "show", name], cwd=workspace.root, capture_output=True)
    if shown.returncode:
        return read_yaml(Workspace(PACKAGE_ROOT).params)
    return parse_yaml(shown.stdout.decode("utf-8-sig", "replace"), name) or {}


def _trial_settings(params: Mapping[str, Any]) -> dict[str, Any]:
    others = Params.model_fields.keys() - {"tuned"}
    return flatten({section: values for section, values in merge(params).items() if section not in others})
