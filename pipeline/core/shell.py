"""Commands for the user to copy into a shell."""

import shlex
from pathlib import PurePath


def command(*words: str | PurePath) -> str:
    """A command line in which each word stays one word, and no path reads as an option."""
    return shlex.join(f"./{w}" if isinstance(w, PurePath) and str(w).startswith("-") else str(w) for w in words)
