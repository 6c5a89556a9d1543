"""The one rolling checkpoint of a training run."""

import logging
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..files import replacing

logger = logging.getLogger(__name__)

FORMAT = 1
INTERVAL_SECONDS = 60.0

Point = dict[str, float]  # `epoch`, `train_loss` and any `dev_<metric>`
Curve = list[Point]


class Checkpoint:
    """Saves and restores `state`, a set of live tensors, at the end of an epoch."""

    def __init__(self, path: Path | None, state: Mapping[str, Tensor]) -> None:
        self._path, self.state = path, dict(state)
        self._saved_at = time.monotonic()

    def restore(self) -> Curve:
        """The curve of the epochs already done. Training again is always safe, so a bad file is passed over."""
        if self._path is None or not self._path.exists():
            return []
        try:
            saved = _load_checked(self._path)
            usable = saved["format"] == FORMAT and _shapes(saved["state"]) == _shapes(self.state)
        except Exception:  # damage to an archive or a pickle can raise nearly anything
            usable = False
        if not usable:
            logger.warning(f"{self._path} is damaged or of another format: training starts again.")
            return []
        for name, tensor in self.state.items():
            tensor.copy_(saved["state"][name])
        return list(saved["curve"])

    def save_if_due(self, curve: Curve) -> None:
        if self._path is None or time.monotonic() - self._saved_at < INTERVAL_SECONDS:
            return
        try:
            with replacing(self._path) as scratch, scratch.open("wb") as file:
                torch.save({"format": FORMAT, "state": self.state, "curve": curve}, file)
        except RuntimeError as error:
            # torch's writer reports a full disk as an error of its own, on top of the real one.
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None
        self._saved_at = time.monotonic()


def _load_checked(path: Path) -> Any:
    """torch writes a zip archive with a CRC of each member, and never checks them."""
    with zipfile.ZipFile(path) as archive:
        damaged = archive.testzip()
        if damaged:
            raise ValueError(f"the checksum of {damaged} is wrong")
    return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _shapes(state: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state.items()}
