"""What differs between kinds of task, stated once for each kind."""

from ..target import Target
from .base import Floats, Groups, Judge, TaskKind
from .binary import Binary
from .classes import Classes
from .graded import Graded
from .ranking import Ranking

__all__ = ["Floats", "Groups", "Judge", "TaskKind", "kind_of"]

_KINDS: dict[str, type[TaskKind]] = {"graded": Graded, "binary": Binary, "classes": Classes, "ranking": Ranking}


def kind_of(target: Target) -> TaskKind:
    return _KINDS[target.kind](target)
