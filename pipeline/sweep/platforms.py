"""The operating systems on which sweeps run."""

import sys

from mpsim.pipeline.core.errors import UserError


def refuse_windows() -> None:
    """Sweeps rely on process groups and signals, which Windows lacks."""
    if sys.platform == "win32":
        raise UserError("Sweeps need Linux or macOS. On Windows, run them in WSL.")
