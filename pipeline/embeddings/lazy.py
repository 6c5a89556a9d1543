"""Tables that are read when they are first used."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from .encoder import Encoder, Tables
from .table import Table


class LazyTables(Mapping[str, Table | Encoder]):
    """Pickled, it becomes a plain dict of those that have been read, which needs no disk."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Table | Encoder]) -> None:
        self._names, self._read = names, read
        self._kept: dict[str, Table | Encoder] = {}

    def __getitem__(self, name: str) -> Table | Encoder:
        if name not in self:
            raise KeyError(name)
        if name not in self._kept:
            self._kept[name] = self._read(name)
        return self._kept[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[type, tuple[Tables]]:
        return dict, (self._kept,)
