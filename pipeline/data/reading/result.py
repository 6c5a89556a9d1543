"""What the reader returns."""

from dataclasses import dataclass, replace

from ..pairs import Pairs
from .log import ReadLog


@dataclass(frozen=True)
class Reading:
    """Pairs as they were read, the line or row that each came from, and the reader's decisions.

    If the labels are `classes`, each is its class's place among those. `numbered` says that the file itself holds
    these numbers, so that they can serve as scores too. If the labels are `signed`, the file has -1 for each 0.
    """

    pairs: Pairs[str]
    lines: list[int]
    log: ReadLog
    sides: tuple[str, str] = ("", "")  # the names of the sentences' columns
    classes: tuple[str, ...] = ()
    numbered: bool = False
    label_column: str | None = None  # its name
    group_column: str | None = None
    signed: bool = False

    def as_scores(self) -> "Reading":
        """With the numbers that the file holds, for a task that turns out to be graded."""
        if not self.signed:
            return self
        return replace(self, pairs=replace(self.pairs, labels=2 * self.pairs.gold - 1), signed=False)
