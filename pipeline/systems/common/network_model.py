"""The one way in which a PyTorch network is trained and scores pairs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batches
from mpsim.model.training.isolation import ProcessLock
from mpsim.model.training.loop import Trainer, cpu_settings, predict, train
from mpsim.model.training.network import Network
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.errors import explaining_memory
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from ..interface import Runtime, Training


class NetworkModel(ABC):
    """A network as a `Model`. A subclass says how pairs become its batches, and how it is saved."""

    def __init__(self, network: Network, target: Target, runtime: Runtime) -> None:
        self._network, self._target, self._runtime = network, target, runtime
        self._scoring = ProcessLock()  # the kernels reuse their buffers, and servers call from threads

    @abstractmethod
    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> Batches: ...

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        batches = self._batches(pairs, tables)
        with self._scoring:
            return predict(self._network, batches, self._target, self._runtime.threads)

    @property
    def compares_vectors(self) -> bool:
        """Whether the network sees nothing of a sentence but its vector, so that `from_vectors` works."""
        return hasattr(self._network, "compare_vectors")

    def from_vectors(self, first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.floating]:
        """What `predict` gives for pairs whose sentences have these `sentence_vectors`, each [pairs, dim]."""
        compare = cast(Any, self._network.eval()).compare_vectors
        with self._scoring, cpu_settings(self._runtime.threads), torch.no_grad():
            outputs = compare(*(torch.as_tensor(side, device=self._runtime.device) for side in (first, second)))
            return self._network.loss(self._target).predict(outputs).cpu().numpy()

    def _train(self, batches: Batches, recipe: Recipe, training: Training) -> None:
        dev, runtime = training.dev, self._runtime

        @explaining_memory("Scoring")
        def dev_metrics() -> dict[str, float]:
            assert dev is not None
            return kind_of(self._target).evaluate(self.predict(dev, training.tables), dev.gold, groups=dev.groups)

        judge: Callable[[], dict[str, float]] | None = dev_metrics if dev else None
        # The fold gives the curve only where the curve chooses nothing.
        if runtime.measure_fold and recipe.keep != "best":
            judge = partial(runtime.measure_fold, partial(self.predict, tables=training.tables))
        trainer = Trainer(self._network, batches, training.train.gold, self._target, recipe, training.train.groups)
        train(trainer, training.seed, runtime.threads, judge, runtime.checkpoint, runtime.on_progress, runtime.on_epoch)
