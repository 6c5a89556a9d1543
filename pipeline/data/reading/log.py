"""How a file was read, what was left out, and why it was refused."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

from mpsim.pipeline.core.decoding import Pipe
from mpsim.pipeline.core.errors import UserError

logger = logging.getLogger(__name__)

_PLACES_SHOWN = 5


class ReadError(UserError):
    """Pairs can't be read. `option` is the field of `ReadOptions` whose flag the message suggests, if there is one."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


@dataclass
class ReadLog:
    """What the reader found in one file: `facts` are its decisions, such as the encoding, and the rest is warnings."""

    name: str
    unit: str = "line"
    facts: dict[str, str] = field(default_factory=dict)
    pipe: Pipe | None = None  # if its lines are answered as they arrive, so that no guess may wait for more
    _remarks: list[str] = field(default_factory=list)
    _tallies: dict[str, tuple[int, list[int]]] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        return f"{self.name}: " + "; ".join(f"{key}: {value}" for key, value in self.facts.items()) + "."

    def remark(self, note: str) -> None:
        self._remarks.append(note)

    def tally(self, event: str, line: int) -> None:
        """Count something that may happen on any number of lines, in constant memory."""
        count, first = self._tallies.get(event, (0, []))
        self._tallies[event] = count + 1, [*first, line][:_PLACES_SHOWN]

    def warn(self) -> None:
        """Log the remarks and the counts, once the whole file has been read."""
        for note in self._remarks:
            logger.warning(f"{self.name}: {note}.")
        for event, (count, first) in self._tallies.items():
            places = ", ".join(map(str, first)) + (", ..." if count > len(first) else "")
            logger.warning(f"{self.name}: {event}: {count:,} ({self.unit}{'s' * (count > 1)} {places}).")

    def place(self, line: int | None) -> str:
        return self.name if line is None else f"{self.name}, {self.unit} {line}"

    def refuse(self, problem: str, line: int | None = None, *, option: str | None = None) -> NoReturn:
        raise ReadError(f"{self.place(line)}: {problem}", option) from None

    @contextmanager
    def unreadable(self, kind: str) -> Iterator[None]:
        """Refuse the file if a library fails on it. On a damaged one, they raise errors of any type."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            self.refuse(f"can't be read as {kind}. The cause: {error}")


def excerpt(text: str, length: int = 40) -> str:
    """The start of a user's text, safe to print inside a message."""
    return repr(text if len(text) <= length else text[:length] + "...")
