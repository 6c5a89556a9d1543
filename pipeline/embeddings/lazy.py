"""Tables that are read when they are first used."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from mpsim.pipeline.data.task import Embedding, Tables


class LazyTables(Mapping[str, Embedding]):
    """Pickled, it becomes a plain dict of those that have been read, which needs no disk."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Embedding]) -> None:
        self._names, self._read = names, read
        self._kept: dict[str, Embedding] = {}

    def __getitem__(self, name: str) -> Embedding:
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
