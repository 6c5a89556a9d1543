"""The one exception that speaks to the user."""

import difflib
from collections.abc import Iterable

from .text import without_controls


class UserError(Exception):
    """Something the user can mend. The message says what is wrong, where, and what to do."""

    def __str__(self) -> str:
        return without_controls(super().__str__())  # it may quote a file, and ends up in a terminal


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    names = sorted(choices)
    if nearest := difflib.get_close_matches(wrong, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
