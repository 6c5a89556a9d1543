"""The systems that a study or `mpsim train` can name."""

from importlib import import_module
from typing import TYPE_CHECKING

from mpsim.pipeline.core.errors import UserError, suggestion

if TYPE_CHECKING:
    from .interface import System

# Each is a module of this package that has what `System` lists.
SYSTEMS = ("mpcnn", "twin_rnn", "doc2vec_mlp", "aligner", "cosine", "cross_encoder")


def find_system(name: str) -> "System":
    if name not in SYSTEMS:
        raise UserError(f"Unknown system '{name}'. {suggestion(name, SYSTEMS)}")
    return import_module(f".{name}", __name__)
