"""Where the installed package and the user's cache are."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE_ROOT = Path(__file__).resolve().parents[2]
PUBLIC_MODULES = [PACKAGE_ROOT / "systems.py", PACKAGE_ROOT / "nn.py"]  # what users' systems are written with
SOURCE_FOLDERS = ("model", "pipeline")


def package_files() -> list[Path]:
    """All of mpsim's source. In a checkout, the root may hold the user's own files too."""
    inner = (file for folder in SOURCE_FOLDERS for file in (PACKAGE_ROOT / folder).rglob("*.py"))
    return [PACKAGE_ROOT / "__init__.py", *PUBLIC_MODULES, *sorted(inner)]


def user_cache() -> Path:
    """Downloads that all of a user's workspaces share."""
    return Path(os.environ.get("MPSIM_CACHE") or user_cache_path("mpsim")).expanduser().absolute()
