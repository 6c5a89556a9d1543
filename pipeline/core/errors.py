"""The one exception that speaks to the user."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something the user can mend. The message says what is wrong, where, and what to do."""


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    names = sorted(choices)
    if nearest := difflib.get_close_matches(wrong, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."
