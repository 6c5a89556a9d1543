"""Where the installed package and the user's cache are."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE_ROOT = Path(__file__).resolve().parents[2]


def user_cache() -> Path:
    """Downloads that all of a user's workspaces share."""
    return Path(os.environ.get("MPSIM_CACHE") or user_cache_path("mpsim")).expanduser().absolute()
