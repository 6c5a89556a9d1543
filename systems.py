"""What a system of your own is written with. See docs/own-systems.md. Importing this does not import torch."""

from .model.tasks.target import Target
from .model.training.recipe import Recipe
from .pipeline.core.validation import Strict as Section
from .pipeline.data.pairs import Pairs, Sentence
from .pipeline.data.task import Tables
from .pipeline.systems.inputs import Inputs, word_vectors
from .pipeline.systems.interface import Model, Needs, Runtime, System, Training
from .pipeline.systems.measure import MeasureSystem
from .pipeline.systems.mpcnn import MPCNNSystem
from .pipeline.systems.network_system import NetworkSystem

__all__ = [
    "Inputs",
    "MPCNNSystem",
    "MeasureSystem",
    "Model",
    "Needs",
    "NetworkSystem",
    "Pairs",
    "Recipe",
    "Runtime",
    "Section",
    "Sentence",
    "System",
    "Tables",
    "Target",
    "Training",
    "word_vectors",
]
