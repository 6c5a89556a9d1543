"""Where a workspace keeps what."""

import os
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

from mpsim.pipeline.core.errors import UserError

_EXPERIMENT_COPIES = (".dvc", "tmp", "exps")


@dataclass(frozen=True)
class Workspace:
    """A folder with a params.yaml: the checkout, or one made by `mpsim init`. Paths here match dvc.yaml."""

    root: Path

    @classmethod
    def at(cls, folder: str | PathLike[str] = ".") -> Self:
        """The workspace in this folder or, for the current folder, the one that holds it.

        This only finds it. Commands call `upgrade.workspaces.open_workspace`, which also upgrades it.
        """
        root = Path(folder).expanduser().resolve()
        if root != Path.cwd():
            if not (root / "params.yaml").is_file():
                raise UserError(f"{root} is no workspace (no params.yaml). Name one, or make one: mpsim init DIR")
            return cls(root)
        for candidate in (root, *root.parents):
            if (candidate / "params.yaml").is_file():
                return cls(candidate)
        raise UserError(f"{root} is in no workspace (no params.yaml). Change to one, or make one: mpsim init DIR")

    def resolve(self, path: str) -> Path:
        """Where a path of params.yaml leads."""
        return self.root / Path(path).expanduser()

    @property
    def original(self) -> Path:
        """The root, or if this is the copy that `dvc exp run --queue` or `--temp` will delete, the one it was made of.

        Records and weights go there, so that experiments and the workspace share their trials.
        """
        if (self.root / ".dvc").is_dir():
            for folder in self.root.parents:
                if folder.parts[-3:] == _EXPERIMENT_COPIES:
                    return folder.parents[2]
        return self.root

    @property
    def experiment(self) -> str | None:
        """The name of the DVC experiment, if this is its copy of a workspace."""
        return None if self.original == self.root else os.environ.get("DVC_EXP_NAME") or self.root.name

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def studies(self) -> Path:
        return self.root / "sweeps"

    @property
    def study_files(self) -> dict[str, Path]:
        """By name, the files in sweeps/, and those in its folder of studies that only chose a recipe."""
        return {file.stem: file for pattern in ("recipes/*.yaml", "*.yaml") for file in self.studies.glob(pattern)}

    def study_file(self, name: str) -> Path:
        """Where the study of this name is, or would be."""
        return self.study_files.get(name, self.studies / f"{name}.yaml")

    @property
    def raw(self) -> Path:
        return self.root / "data" / "raw"

    @property
    def prepared(self) -> Path:
        return self.root / "data" / "prepared"

    @property
    def embeddings(self) -> Path:
        return self.root / "data" / "embeddings"

    def table_folder(self, task: str, table: str) -> Path:
        """A table such as fasttext-50 is one of several of its kind, and has a folder named 50 among theirs."""
        kind, _, size = table.partition("-")
        return self.embeddings / kind / task / size

    @property
    def manifests(self) -> Path:
        return self.root / "manifests"

    @property
    def weights(self) -> Path:
        return self.original / "weights"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def optuna_db(self) -> Path:
        """Each search as a named study, for `optuna.load_study` and optuna-dashboard."""
        return (self.own_state if self.experiment else self.root) / "optuna.db"

    @property
    def state(self) -> Path:
        """Locks, checkpoints, and records that wait for the tracking server."""
        return self.original / ".mpsim"

    @property
    def driver_lock(self) -> Path:
        """The lock that a running sweep holds."""
        return self.state / "driver.lock"

    @property
    def own_state(self) -> Path:
        """Where searches go: an experiment's have the names of the workspace's, and must not replace them."""
        return self.state / "experiments" / self.experiment if self.experiment else self.state

    @property
    def journals(self) -> Path:
        return self.own_state / "searches"
