"""The one guard around a system: what it is given, the state of the process while it runs, and what it returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from inspect import isroutine
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training.isolation import seeded_generators, standard_settings, training_steps
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .interface import Model, Runtime, System, Training, is_built_in
from .retrieving import retrieval_ranks
from .user_errors import exit_as_error

Shape = tuple[int, ...]
Point = dict[str, float]  # of a learning curve

_FITTING, _LOADING, _SCORING = range(1, 4)  # each draws its own random numbers from a trial's seed


class Guard:
    """Calls a system for one trial, on one runtime."""

    def __init__(self, system: System, target: Target, runtime: Runtime, seed: int) -> None:
        self.system, self.target, self.runtime, self.seed = system, target, runtime, seed
        self._built_in = is_built_in(type(system))
        file = system._user_file
        if not self._built_in and (file is None or file.may_use_torch):
            import torch  # noqa: F401 - if the system imported it later, its generator would have no seed

    def fit(self, training: Training, runtime: Runtime, held_out: Pairs[Sentence] | None = None) -> "GuardedModel":
        """Train the system, on copies of the pairs with read-only labels.

        `runtime.on_epoch` gets each point of the learning curve, with the `dev_<metric>` on the `held_out` pairs.
        """
        given = replace(training, train=_read_only(training.train), dev=training.dev and _read_only(training.dev))
        # mpsim's own loop gets each point back, to keep in its checkpoint. A user's `fit` must learn nothing of a fold.
        may_know = held_out is training.dev or is_built_in(self.system.fit)

        def on_epoch(point: object, model: Model | None = None, most_pairs: int | None = None) -> Point | None:
            numbers = _checked_point(point)
            if model is not None and held_out:
                numbers |= self._measure(model, held_out.sample(most_pairs, self.seed), training.tables)
            runtime.on_epoch(numbers)
            return dict(numbers) if may_know else None

        with training_steps() as give_way, self._running(_FITTING):

            def on_progress(share: float) -> None:
                runtime.on_progress(share)
                give_way()

            model = self.system.fit(given, replace(runtime, on_progress=on_progress, on_epoch=on_epoch))
        return self._guarded(model, "fit")

    def load(self, folder: Path) -> "GuardedModel":
        with self._running(_LOADING):
            model = self.system.load(folder, self.target, self.runtime)
        return self._guarded(model, "load")

    def call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call a method of one of the system's models."""
        # A built-in model draws no random numbers, so it need not wait for the threads that do.
        with standard_settings() if self._built_in else self._running(_SCORING):
            return method(*arguments, **keywords)

    def outputs(
        self, predict: Callable[[Pairs[Sentence]], Any], pairs: Pairs[Sentence], name: str = "predict"
    ) -> NDArray[np.float64]:
        """What `predict` gives for the pairs. It sees neither their labels nor their order, which may follow those."""
        order = range(len(pairs)) if self._built_in else pairs.text_order()
        given, each = pairs.unlabelled().take(order), kind_of(self.target).output_shape
        outputs = np.empty((len(pairs), *each))
        # Checked inside the call, since a generator runs only as it is read.
        outputs[order] = self.call(lambda: checked_numbers(predict(given), name, (len(pairs),), each))
        return outputs

    @explaining_memory("Scoring")
    def _measure(self, model: Model, pairs: Pairs[Sentence], tables: Tables) -> Point:
        if self.target.kind == "retrieval":
            outputs = self.call(retrieval_ranks, model, pairs, tables)
        else:
            outputs = self.outputs(lambda given: model.predict(given, tables), pairs)
        if not np.isfinite(outputs).all():
            raise FloatingPointError("the model's scores are not finite")
        metrics = kind_of(self.target).evaluate(outputs, pairs.gold, groups=pairs.groups)
        return {f"dev_{name}": value for name, value in metrics.items()}

    def _guarded(self, model: Any, source: str) -> "GuardedModel":
        if not all(callable(getattr(model, name, None)) for name in ("predict", "save")):
            raise UserError(
                f"The system's `{source}` must return a model that has `predict` and `save`, "
                f"not {type(model).__name__}."
            )
        return GuardedModel(model, self)

    @contextmanager
    def _running(self, purpose: int) -> Iterator[None]:
        """Run the system's code with seeded generators and torch's standard settings."""
        seeds = np.random.SeedSequence(self.seed % 2**64, spawn_key=[purpose])
        seed = int(seeds.generate_state(1)[0])
        file = self.system._user_file
        own_modules = file.in_use() if file else nullcontext()
        with standard_settings(), seeded_generators(seed, self.runtime.device), exit_as_error(), own_modules:
            yield


class GuardedModel:
    """A system's model, with each of its methods under the guard. It has the optional ones that the model has."""

    def __init__(self, model: Model, guard: Guard) -> None:
        self._model, self.guard = model, guard

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        return self.guard.outputs(lambda given: self._model.predict(given, tables), pairs)

    def save(self, folder: Path) -> None:
        self.guard.call(self._model.save, folder)

    def known_share(self, sentence: Sentence) -> float | None:
        """The share of the sentence that the model can read. None if it has no vocabulary of its own."""
        known_share = getattr(self._model, "known_share", None)
        return known_share(sentence) if known_share else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_model":  # `copy` and `pickle` ask before there is a model
            raise AttributeError(name)
        found, guard = getattr(self._model, name), self.guard
        if name == "predict_shared":
            return lambda pairs, tables: guard.outputs(lambda given: found(given, tables), pairs, name)
        if name == "from_cosines":
            each = kind_of(guard.target).output_shape
            return lambda cosines: checked_numbers(guard.call(found, cosines), name, cosines.shape, each)
        if isroutine(found):
            return lambda *arguments, **keywords: guard.call(found, *arguments, **keywords)
        return found


def checked_numbers(returned: Any, method: str, pairs: Shape, each: Shape = ()) -> NDArray[np.float64]:
    """What a system's method returned, as an array that has the shape `each` for each of the `pairs`."""
    is_array = hasattr(returned, "__array__")
    if isinstance(returned, Iterable) and not is_array and not isinstance(returned, str | bytes | Mapping | Set):
        returned = list(returned)
    wanted = f"The system's `{method}` must give {f'{each[0]} logits' if each else 'a number'} a pair"
    try:
        numbers = np.asarray(returned)
        if numbers.dtype.kind not in "biuf":  # numpy would read None as NaN, and "1" as 1
            numbers = np.reshape([0.0 + item for item in numbers.ravel().tolist()], numbers.shape)
        numbers = numbers.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        cause = f": {error}" if is_array else "."
        raise UserError(f"{wanted}, and gave {returned!r:.80}{cause}") from None
    shape = (*pairs, *each)
    if numbers.shape != shape:
        raise UserError(f"{wanted}: the shape {shape}, and it gave the shape {numbers.shape}.")
    return numbers


def _checked_point(point: object) -> Point:
    if isinstance(point, Mapping) and "epoch" in point:
        with suppress(TypeError, ValueError):
            return {str(name): float(value) for name, value in point.items()}
    raise UserError(f"The system must give `on_epoch` a dict of numbers with the key 'epoch', and gave {point}.")


def _read_only(pairs: Pairs[Sentence]) -> Pairs[Sentence]:
    copy = pairs.take(range(len(pairs)))
    copy.gold.flags.writeable = False
    return copy
