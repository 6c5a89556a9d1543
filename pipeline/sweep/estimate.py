"""Roughly how long trials take: by a simple model of their cost, corrected by those that a workspace has recorded."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any

from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.trial.record import Record

# Seconds on one core, from the trials in reports/: for a pair in one epoch with one table, and for a step.
_PER_PAIR = {"mpcnn": 1.8e-3, "twin_rnn": 1.1e-3, "doc2vec_mlp": 3e-4, "aligner": 5e-4, "cosine": 2e-4}
_PER_PAIR |= {"cross_encoder": 2e-2}
_PER_STEP = {"mpcnn": 0.022}
_OTHER_SYSTEM, _ENCODING, _PER_TRIAL = 1e-3, 1e-2, 1.0


class CostModel:
    """Seconds of trials on some tasks, given each task's number of training `pairs`."""

    def __init__(self, pairs: Mapping[str, int], records: Iterable[Record]) -> None:
        self._pairs = pairs
        self._ratios: dict[tuple[str, str | None], list[float]] = defaultdict(list)
        for record in records:
            trial = record.trial
            if trial.task in pairs and record.result.outcome == "finished" and record.result.seconds:
                ratio = record.result.seconds / self._modelled(trial.system, trial.task, trial.settings)
                for task in (trial.task, None):
                    self._ratios[trial.system, task].append(ratio)

    def has_timed(self, system: str) -> bool:
        return (system, None) in self._ratios

    def seconds(self, system: str, task: str, settings: Mapping[str, Any]) -> float:
        ratios = self._ratios.get((system, task)) or self._ratios.get((system, None)) or [1.0]
        return median(ratios) * self._modelled(system, task, settings)

    def _modelled(self, system: str, task: str, settings: Mapping[str, Any]) -> float:
        flat = flatten(settings)
        epochs, batch = (_count(flat.get(f"train.{key}")) for key in ("epochs", "batch_size"))
        inputs = given if isinstance(given := flat.get(f"{system}.inputs"), list | tuple) else ()
        each = _PER_PAIR.get(system, _OTHER_SYSTEM) * max(len(inputs), 1) + _PER_STEP.get(system, 0) / batch
        return _PER_TRIAL + self._pairs[task] * (epochs * each + _ENCODING * (ENCODER in inputs))


def _count(setting: object) -> int:
    """A user's system may have no such setting, or mean something else by it."""
    return setting if isinstance(setting, int) and setting > 0 else 1
