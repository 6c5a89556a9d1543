"""What the reader gives: pairs, with where they came from."""

from dataclasses import dataclass, replace

from ..pairs import Pairs
from .table import ReadLog


@dataclass(frozen=True)
class Reading:
    """Pairs as they were read, the line or row that each came from, and the reader's decisions."""

    pairs: Pairs[str]
    lines: list[int]
    log: ReadLog
    sides: tuple[str, str] = ("", "")  # the names of the sentences' columns
    label_column: str | None = None
    group_column: str | None = None
    classes: tuple[str, ...] = ()  # each label is then the place of its class among these
    numbered: bool = False  # the file itself holds those places, so they can serve as scores too
    signed: bool = False  # the file has -1 for each label 0
    from_candidates: bool = False  # each row held a text with its positives and negatives
    retrieval: bool = False  # the groups are clusters, and a text of another cluster is a wrong answer

    def as_scores(self) -> "Reading":
        """With the numbers that the file holds, for a task that turns out to be graded."""
        if not self.signed:
            return self
        return replace(self, pairs=replace(self.pairs, labels=2 * self.pairs.gold - 1), signed=False)
