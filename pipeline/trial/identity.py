"""The part of a trial's id that stands for code.

A release that computes the same keeps every id, and edited code never returns old results. So each system declares a
`version` of its behaviour, and vouched.json lists the source files that were shown to behave so. While every file that
a trial reaches is as listed, the version alone enters its id. Any other file adds its digest.
"""

import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.files import PUBLIC_MODULES, value_digest
from mpsim.pipeline.core.source_digest import file_digests, imported_files, package_module_files, syntax_digest
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.interface import System
from mpsim.pipeline.systems.mpcnn import MPCNNSystem
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.user_file import UserFile

VOUCHED = Path(__file__).with_name("vouched.json")
_RUNNER = Path(__file__).with_name("run.py")


@dataclass(frozen=True)
class Code:
    """The code that a trial runs, as it enters the trial's id. Digests come with their files' names."""

    version: str
    files: frozenset[Path]  # that implement the version
    edited: Mapping[str, str]  # the digests of those that are not vouched for
    own: Sequence[tuple[str, str]] = ()  # the digests of a user's system

    @property
    def digest(self) -> str:
        return value_digest([self.version, self.edited, self.own]) if self.edited or self.own else self.version


@lru_cache(maxsize=64)  # by the spec object, so that each new plan looks at the files again
def system_code(system: SystemSpec) -> Code:
    """The system, all that it imports, and the code that splits its data and scores its results."""
    if system.name in BUILT_IN:
        return _code(system.cls.version, [Path(inspect.getfile(system.cls)), _RUNNER])
    # What the public interface doesn't reach counts as the user's own, vouched for or not: no version speaks for it.
    interface = _code(f"{System.version}+{MPCNNSystem.version}", [*PUBLIC_MODULES, _RUNNER])
    sources = system.origin.sources if isinstance(system.origin, UserFile) else {}
    carried = sorted((name, syntax_digest(source)) for name, source in sources.items())
    return replace(interface, own=[*carried, *file_digests(reached_files(system) - interface.files)])


@lru_cache(maxsize=64)
def vector_code(system: SystemSpec, embeddings: frozenset[type[Any]]) -> Code:
    """The code of these classes of embedding, which compute vectors during the system's trials."""
    version = "+".join(sorted(each.version for each in embeddings))
    return _code(version, (Path(inspect.getfile(each)) for each in embeddings))


def reached_files(system: SystemSpec) -> set[Path]:
    """The files on disk that a user's system imports, besides the sources that it carries along."""
    if isinstance(system.origin, UserFile):
        return imported_files(*system.origin.other_files())
    return package_module_files({system.origin.partition(":")[0], system.cls.__module__})


def _code(version: str, starts: Iterable[Path]) -> Code:
    files, vouched = imported_files(*starts), json.loads(VOUCHED.read_bytes())
    edited = {name: digest for name, digest in file_digests(files) if vouched.get(name) != digest}
    return Code(version, frozenset(files), edited)
