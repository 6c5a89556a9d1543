"""The one way in which a PyTorch network is trained and scores pairs. Importing this module does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training.isolation import ProcessLock
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.errors import explaining_memory
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .interface import Runtime, Training
from .retrieving import retrieval_ranks

if TYPE_CHECKING:
    from torch import Tensor

    from mpsim.model.training.batching import Batches
    from mpsim.model.training.loop import Objective
    from mpsim.model.training.network import Network


class NetworkModel(ABC):
    """A network as a `Model`. A subclass says how pairs become its batches, and how it is saved."""

    def __init__(self, network: "Network", target: Target, runtime: Runtime) -> None:
        self._network, self._target, self._runtime = network.to(runtime.device), target, runtime
        self._lock = ProcessLock()  # the kernels reuse their buffers, and servers call from threads

    @abstractmethod
    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> "Batches": ...

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        from mpsim.model.training.loop import predict

        batches = self._batches(pairs, tables)
        with self._lock:
            return predict(self._network, batches, self._target, self._runtime.threads)

    @property
    def compares_vectors(self) -> bool:
        """Whether the network sees nothing of a sentence but its vector, so that `from_vectors` works."""
        return hasattr(self._network, "compare_vectors")

    def from_vectors(self, first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.floating]:
        """What `predict` gives for pairs whose sentences have these `sentence_vectors`, each [pairs, dim]."""
        return self._predict_with(cast(Any, self._network).compare_vectors, first, second)

    def _predict_with(self, layers: Callable[..., "Tensor"], *inputs: NDArray[np.float32]) -> NDArray[np.floating]:
        """Run only the network's last `layers`, on these inputs, and turn their outputs into predictions."""
        import torch

        with self._evaluating():
            outputs = layers(*(torch.as_tensor(each, device=self._runtime.device) for each in inputs))
            return self._network.loss(self._target).predict(outputs).cpu().numpy()

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        import torch

        from mpsim.model.training.loop import cpu_settings

        with self._lock, cpu_settings(self._runtime.threads), torch.no_grad():
            self._network.eval()
            yield

    def _train(
        self, batches: "Batches", recipe: Recipe, training: Training, objective: "Objective | None" = None
    ) -> None:
        from mpsim.model.training.loop import Trainer, train

        runtime, pairs = self._runtime, training.train
        # To choose the best epoch, it measures its own dev pairs. Otherwise the guard measures the held-out ones.
        chooses = recipe.keep == "best" and training.dev is not None
        train(
            Trainer(self._network, batches, pairs.gold, self._target, recipe, pairs.groups, objective),
            training.seed,
            runtime.threads,
            dev_metrics=partial(self._dev_metrics, training) if chooses else None,
            checkpoint_path=runtime.checkpoint,
            on_progress=runtime.on_progress,
            on_epoch=lambda point: runtime.on_epoch(point, None if chooses else self),
            on_resume=runtime.on_epoch,
        )

    @explaining_memory("Scoring")
    def _dev_metrics(self, training: Training) -> dict[str, float]:
        dev = training.dev
        assert dev is not None
        retrieves = self._target.kind == "retrieval"
        judged = retrieval_ranks(self, dev, training.tables) if retrieves else self.predict(dev, training.tables)
        return kind_of(self._target).evaluate(judged, dev.gold, groups=dev.groups)
