"""Where a workspace keeps what."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpsim.pipeline.core.errors import UserError


@dataclass(frozen=True)
class Workspace:
    """A folder with a params.yaml: the checkout, or one made by `mpsim init`. Paths here match dvc.yaml."""

    root: Path

    @classmethod
    def find(cls) -> Self:
        """The workspace that holds the current folder. It warns if another version of mpsim made the workspace."""
        from .code_lock import warn_if_stale  # late, since `mpsim --help` imports this module

        here = Path.cwd()
        for folder in (here, *here.parents):
            if (folder / "params.yaml").is_file():
                warn_if_stale(folder)
                return cls(folder)
        raise UserError(f"{here} is in no workspace (no params.yaml). Change to one, or make one: mpsim init DIR")

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def studies(self) -> Path:
        return self.root / "sweeps"

    @property
    def raw(self) -> Path:
        return self.root / "data" / "raw"

    @property
    def prepared(self) -> Path:
        return self.root / "data" / "prepared"

    @property
    def embeddings(self) -> Path:
        return self.root / "data" / "embeddings"

    @property
    def manifests(self) -> Path:
        return self.root / "manifests"

    @property
    def weights(self) -> Path:
        return self.root / "weights"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def state(self) -> Path:
        """Locks, checkpoints, and records that wait for the tracking server."""
        return self.root / ".mpsim"

    @property
    def journals(self) -> Path:
        return self.state / "searches"
