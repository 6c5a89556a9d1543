"""The groups of a ranking task: the pairs that compete with one another, such as a question's candidate answers."""

from collections import defaultdict
from collections.abc import Hashable, Iterable


def group_rows(groups: Iterable[Hashable]) -> list[list[int]]:
    """The rows of each group, given each row's group. Groups come in the order of their first rows."""
    rows = defaultdict(list)
    for row, group in enumerate(groups):
        rows[group].append(row)
    return list(rows.values())
