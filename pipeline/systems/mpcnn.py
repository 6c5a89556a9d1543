"""MP-CNN as a `System`."""

from pathlib import Path
from typing import TYPE_CHECKING

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import Strict

from .common.inputs import Inputs
from .interface import Model, Needs, Runtime, Training

if TYPE_CHECKING:
    from .common.neural import Blueprint


class Settings(Strict):
    mpcnn: Architecture = Architecture()
    train: Recipe = Recipe()


def needs(settings: Settings) -> Needs:
    return Needs(settings.mpcnn.inputs)


def estimated_bytes(settings: Settings, training: Training) -> int:
    weights = settings.mpcnn.weight_count(dim := _checked_dim(settings, training))
    if settings.mpcnn.update_embeddings:
        weights += dim * len({word for side in training.train.sentences for word in side.words})
    return 4 * weights


def fit(settings: Settings, training: Training, runtime: Runtime) -> Model:
    from .common.neural import NeuralModel

    _checked_dim(settings, training)
    return NeuralModel.fit(_blueprint(settings.mpcnn), settings.train, training, runtime)


def load(folder: Path, settings: Settings, target: Target, runtime: Runtime) -> Model:
    from .common.neural import NeuralModel

    return NeuralModel.load(_blueprint(settings.mpcnn), folder, target, runtime)


def _blueprint(architecture: Architecture) -> "Blueprint":
    from mpsim.model.mpcnn.build import build

    from .common.neural import Blueprint

    return Blueprint(
        lambda dim, target, device: build(architecture, dim, kind_of(target).loss().outputs, device),
        _inputs(architecture),
    )


def _inputs(architecture: Architecture) -> Inputs:
    scales = {"pos": architecture.pos_scale, "paragram": architecture.paragram_scale}
    return Inputs(architecture.inputs, architecture.lowercase, architecture.update_embeddings, scales)


def _checked_dim(settings: Settings, training: Training) -> int:
    """Dim is known only once the tables are, so this is the one check that the settings can't make."""
    dim = _inputs(settings.mpcnn).dim(training.tables)
    try:
        settings.mpcnn.filters(dim)
    except ValueError as error:
        raise UserError(f"mpcnn: {error}.") from None
    return dim
