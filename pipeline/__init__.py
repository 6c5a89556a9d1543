"""Everything around the models: data, embeddings, sweeps, records, reports and saved models."""

from os import PathLike
from typing import TYPE_CHECKING

from mpsim.pipeline.core.errors import UserError

if TYPE_CHECKING:
    from mpsim.pipeline.trained.model import SavedModel

__all__ = ["UserError", "load"]


def load(folder: str | PathLike[str], *, device: str = "cpu", threads: int | None = None) -> "SavedModel":
    """The model that `mpsim train` or `mpsim export` saved. Raises UserError if the folder is not a whole one.

    `device` is `cpu`, `cuda`, `cuda:N` or `auto`. `threads` defaults to the cores that the process may use.
    """
    from pathlib import Path

    from mpsim.pipeline.trained.model import SavedModel
    from mpsim.pipeline.trained.runtime import choose_runtime

    from .trained.storage.contents import read_contents

    return SavedModel(read_contents(path := Path(folder).expanduser(), choose_runtime(device, threads)), path)
