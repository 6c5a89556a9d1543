"""How a file was read, and what was left out."""

from dataclasses import dataclass, field
from typing import NoReturn

from mpsim.pipeline.core.errors import UserError

_PLACES_SHOWN = 5


@dataclass
class ReadLog:
    """`facts` are the decisions taken, such as the encoding. `notes` are what the user should be warned of."""

    name: str
    unit: str = "line"
    facts: dict[str, str] = field(default_factory=dict)
    _remarks: list[str] = field(default_factory=list)
    _tallies: dict[str, tuple[int, list[int]]] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        notes = list(self._remarks)
        for event, (count, first) in self._tallies.items():
            places = ", ".join(map(str, first)) + (", ..." if count > len(first) else "")
            notes.append(f"{event}: {count:,} ({self.unit}{'s' * (count > 1)} {places})")
        return [f"{self.name}: {note}." for note in notes]

    @property
    def summary(self) -> str:
        return f"{self.name}: " + "; ".join(f"{key}: {value}" for key, value in self.facts.items()) + "."

    def remark(self, note: str) -> None:
        self._remarks.append(note)

    def tally(self, event: str, line: int) -> None:
        """Count something that may happen on any number of lines, in constant memory."""
        count, first = self._tallies.get(event, (0, []))
        self._tallies[event] = count + 1, [*first, line][:_PLACES_SHOWN]

    def refuse(self, problem: str, line: int | None = None) -> NoReturn:
        place = self.name if line is None else f"{self.name}, {self.unit} {line}"
        raise UserError(f"{place}: {problem}") from None


def excerpt(text: str, length: int = 40) -> str:
    """The start of a user's text, safe to print inside a message."""
    return repr(text if len(text) <= length else text[:length] + "...")
