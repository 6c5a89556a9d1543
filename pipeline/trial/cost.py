"""What a model costs to train, to use and to keep."""

import tempfile
import time
from pathlib import Path

from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.systems.interface import Model, Runtime


class Cost(Strict):
    """`train_seconds` includes the scoring of dev pairs after each epoch. `model_bytes` leaves out the input tables."""

    train_seconds: float
    scored_pairs_per_second: float
    model_bytes: int


class Meter:
    """On a CPU it counts this process's time on all its cores, which other work on the machine hardly changes."""

    def __init__(self, runtime: Runtime) -> None:
        self._clock = time.process_time if runtime.device == "cpu" else time.perf_counter
        self._started = self._trained = self._clock()

    def trained(self) -> None:
        self._trained = self._clock()

    def scored(self, pairs: int, model: Model) -> Cost:
        pace = pairs / max(self._clock() - self._trained, 1e-9)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder))
            size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        return Cost(train_seconds=self._trained - self._started, scored_pairs_per_second=pace, model_bytes=size)
