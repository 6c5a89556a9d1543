"""Train a network on sentence pairs, and score pairs with it.

An objective deals an epoch's pairs into `steps` batches and gives each pair's loss.
A `Trainer` takes the steps, and `train` runs its epochs.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..tasks.kinds import Groups, kind_of
from ..tasks.losses import Loss
from ..tasks.metrics import group_rows
from ..tasks.target import Target
from .batching import Batches, Indices, upload
from .checkpoint import Checkpoint, Curve, Point
from .isolation import seeded_generators, usable_threads
from .network import Network
from .optimizer import Weight
from .recipe import Recipe, StopTraining

_RIVALS = 8  # pairs of one group that a step compares. A few, so that a batch holds several groups.


@contextmanager
def cpu_settings(threads: int) -> Iterator[None]:
    """Set the thread count, and flush denormals: decaying weights reach them, and they are slow."""
    before = torch.get_num_threads()
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_num_threads(usable_threads(threads))
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        torch.set_num_threads(before)


@contextmanager
def seeded(device: torch.device, *seeds: int) -> Iterator[np.random.Generator]:
    """Seed torch, numpy and `random` for the length of the block, and yield a generator with the same seeds."""
    random = np.random.default_rng([seed % 2**64 for seed in seeds])
    with seeded_generators(int(random.integers(2**63)), str(device)):
        yield random


class Objective(Protocol):
    """What a network learns by: the `steps` batches of an epoch, and the loss of each pair of a batch."""

    steps: int

    def batches(self, random: np.random.Generator) -> Sequence[Indices]: ...

    def losses(self, outputs: Tensor, rows: Tensor) -> Tensor: ...


class Pointwise:
    """The usual objective: each pair against its own label, weighed by its `importance`."""

    def __init__(self, loss: Loss, labels: Tensor, importance: Tensor, batch_size: int) -> None:
        self._loss, self._labels, self._importance, self._batch_size = loss, labels, importance, batch_size
        self.steps = math.ceil(len(labels) / batch_size)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        return np.split(random.permutation(len(self._labels)), self._batch_size * np.arange(1, self.steps))

    def losses(self, outputs: Tensor, rows: Tensor) -> Tensor:
        return self._loss.losses(outputs, self._labels[rows]) * self._importance[rows]


class Pairwise:
    """RankNet's loss (Burges et al. 2005): a right answer should outscore each wrong one of its group.

    Each epoch cuts the groups into random parts. A part without a right answer, or without a wrong one, borrows one.
    """

    def __init__(
        self, loss: Loss, labels: NDArray[np.floating], groups: Sequence[str], batch_size: int, device: torch.device
    ) -> None:
        self._loss, self._labels, self._groups = loss, labels, [np.array(rows) for rows in group_rows(groups)]
        self._signs = torch.tensor(2 * labels - 1, dtype=torch.float32, device=device)
        self._group_of = torch.tensor(np.unique(groups, return_inverse=True)[1], device=device)
        self.steps = min(math.ceil(len(labels) / batch_size), sum(map(_part_count, self._groups)))

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        parts = [part for rows in self._groups for part in self._parts(rows, random)]
        steps = np.array_split(random.permutation(len(parts)), self.steps)
        return [np.unique(np.concatenate([parts[number] for number in step])) for step in steps]

    def losses(self, outputs: Tensor, rows: Tensor) -> Tensor:
        scores, signs, groups = self._loss.predict(outputs), self._signs[rows], self._group_of[rows]
        rivals = (groups[:, None] == groups) & (signs[:, None] != signs)
        against_each = functional.softplus(signs[:, None] * (scores - scores[:, None]))
        return (against_each * rivals).sum(1) / rivals.sum(1).clamp(min=1)

    def _parts(self, rows: Indices, random: np.random.Generator) -> list[Indices]:
        labels = self._labels[rows]
        by_label = {label: rows[labels == label] for label in np.unique(labels)}
        parts = []
        for part in np.array_split(random.permutation(rows), _part_count(rows)):
            borrowed = [random.choice(some) for label, some in by_label.items() if label not in self._labels[part]]
            parts.append(np.array([*part, *borrowed]))
        return parts


def _part_count(rows: Indices) -> int:
    return math.ceil(len(rows) / _RIVALS)


class Trainer:
    """Takes optimisation steps. Tables of `pairs` that require a gradient are trained too, without L2."""

    def __init__(
        self,
        network: Network,
        pairs: Batches,
        labels: NDArray[np.floating],
        target: Target,
        recipe: Recipe,
        groups: Groups = None,
        objective: Objective | None = None,
    ) -> None:
        self.network, self.pairs, self.target, self.recipe = network, pairs, target, recipe
        self._objective = objective or self._objective_for(labels, groups)
        self._swaps = recipe.swap and not kind_of(target).ordered
        self.steps = recipe.epochs * self._objective.steps
        tables = {
            f"table{number}": Weight(table, recipe.embedding_rate, l2=0.0)
            for number, table in enumerate(pairs.tables)
            if table.requires_grad
        }
        self.optimizer = network.optimizer(network.weights(recipe) | tables, recipe)

    def step(self, chosen: Indices, random: np.random.Generator, steps_done: int) -> Tensor:
        """Learn from the chosen pairs. Returns the sum of their losses, still on the device."""
        swapped = random.random(len(chosen)) < 0.5 if self._swaps else None
        rows = upload(chosen, self.pairs.device)
        outputs = self.network(self.pairs.batch(chosen, swapped))
        losses = self._objective.losses(outputs, rows)
        self.optimizer.minimise(losses.mean(), self.recipe.rate(steps_done, self.steps), steps_done)
        return losses.detach().sum()

    def epoch(self, number: int, seed: int, on_progress: Callable[[float], None]) -> Tensor:
        """Run epoch `number`, from 0, and return its mean loss. Its randomness owes nothing to earlier epochs."""
        self.network.train()
        total = torch.zeros((), device=self.pairs.device)
        with seeded(self.pairs.device, seed, number + 1) as random:
            batches = self._objective.batches(random)
            for steps_done, chosen in enumerate(batches, number * len(batches)):
                total += self.step(chosen, random, steps_done)
                on_progress((steps_done + 1) / self.steps)
        self.optimizer.settle()
        return total / sum(map(len, batches))

    def _objective_for(self, labels: NDArray[np.floating], groups: Groups) -> Objective:
        loss, recipe, device = self.network.loss(self.target), self.recipe, self.pairs.device
        if groups is not None and recipe.ranking_loss == "pairwise":
            return Pairwise(loss, labels, groups, recipe.batch_size, device)
        # A ranking has no use for the share of right answers, and MP-CNN ranks far worse if it must learn a small one.
        balanced = recipe.balance_classes or groups is not None
        weights = kind_of(self.target).balanced_weights(labels) if balanced else np.ones(len(labels))
        gold, importance = (torch.tensor(each, dtype=torch.float32, device=device) for each in (labels, weights))
        return Pointwise(loss, gold, importance, recipe.batch_size)


def train(
    trainer: Trainer,
    seed: int,
    threads: int = 1,
    dev_metrics: Callable[[], dict[str, float]] | None = None,
    checkpoint_path: Path | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
    on_epoch: Callable[[Point], Point | None] = lambda point: None,
    on_resume: Callable[[Point], object] = lambda point: None,
) -> Curve:
    """Run every epoch that the checkpoint lacks. Raises FloatingPointError if the loss stops being finite.

    `keep: best` chooses by `dev_metrics`. `on_epoch` gets each new point of the learning curve, and may return it with
    more numbers, to be kept in its place. `on_resume` gets the points that the checkpoint held. If `on_progress` raises
    StopTraining, the network stays as it is then, or as it was after its best epoch.
    """
    weights = {name: weight.value.detach() for name, weight in trainer.optimizer.weights.items()}

    def learnt() -> dict[str, Tensor]:
        """The weights and buffers. They are looked up each time, since a network may replace a buffer."""
        return weights | _prefixed("buffers", _saved_buffers(trainer.network))

    keeps_best = trainer.recipe.keep == "best" and dev_metrics is not None
    averages = trainer.recipe.keep == "average"
    kept = {name: value.clone() for name, value in learnt().items() if keeps_best or averages}
    state = learnt() | _prefixed("moments", trainer.optimizer.moments) | _prefixed("kept", kept)
    checkpoint = Checkpoint(checkpoint_path, state)

    def merit(point: Point) -> float:
        keys = (f"dev_{name}" for name in kind_of(trainer.target).validation_metrics)
        return next(point[key] for key in keys if key in point)

    curve = checkpoint.restore()
    for point in curve:
        on_resume(dict(point))
    for number in range(len(curve), trainer.recipe.epochs):
        try:
            with cpu_settings(threads):
                point = {"epoch": number + 1, "train_loss": trainer.epoch(number, seed, on_progress).item()}
        except StopTraining:
            trainer.optimizer.settle()
            kept = kept if keeps_best and curve else {}
            break
        if not math.isfinite(point["train_loss"]):
            raise FloatingPointError(f"the training loss is not finite in epoch {number + 1}")
        if dev_metrics is not None:
            with seeded(trainer.pairs.device, seed):  # or a resumed training could draw other numbers
                point |= {f"dev_{name}": float(value) for name, value in dev_metrics().items()}
        if keeps_best and all(merit(point) > merit(earlier) for earlier in curve):
            _copy(learnt(), to=kept)
        averaged = number + 1 - trainer.recipe.epochs // 2  # how many epochs of the later half are done
        if averages and averaged > 0:
            _average(learnt(), into=kept, count=averaged)
        curve.append(on_epoch(dict(point)) or point)
        patience = trainer.recipe.patience
        if keeps_best and patience and np.argmax(list(map(merit, curve))) < len(curve) - patience:
            break
        if len(curve) < trainer.recipe.epochs:
            checkpoint.state |= learnt()
            checkpoint.save_if_due(curve)
    _copy(kept, to=learnt())
    return curve


@torch.no_grad()
def predict(network: Network, pairs: Batches, target: Target, threads: int = 1) -> NDArray[np.float32]:
    """The output for each pair, as the target's kind defines it. Raises FloatingPointError unless all are finite."""
    network.eval()
    loss = network.loss(target)
    scores = torch.empty(len(pairs), *kind_of(target).output_shape, device=pairs.device)
    with cpu_settings(threads):
        for chosen in pairs.by_length(network.scoring_pairs):
            scores[upload(chosen, pairs.device)] = loss.predict(network(pairs.batch(chosen)))
    if not scores.isfinite().all():
        raise FloatingPointError("the model's scores are not finite")
    return scores.cpu().numpy()


def _saved_buffers(network: Network) -> dict[str, Tensor]:
    """The buffers that are part of the model, such as BatchNorm's statistics. The others are caches."""
    buffers = dict(network.named_buffers())
    saved = network.state_dict() if buffers else {}
    return {name: buffer.detach() for name, buffer in buffers.items() if name in saved}


def _average(tensors: dict[str, Tensor], into: dict[str, Tensor], count: int) -> None:
    """Add the `count`th values to their running means. Whole numbers, which count or index, take the latest."""
    for name, mean in into.items():
        value = tensors[name]
        if count > 1 and mean.is_floating_point():
            value = torch.where(mean == value, value, mean.lerp(value, 1 / count))  # a mask's -inf would become NaN
        mean.copy_(value)


def _prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def _copy(tensors: dict[str, Tensor], to: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        to[name].copy_(tensor)
