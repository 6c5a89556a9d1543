"""mpsim.lock: a digest of the installed code, on which a workspace's stages depend in place of source files."""

import hashlib
import logging
from contextlib import suppress
from functools import cache
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import package_files, write_text
from mpsim.pipeline.core.validation import Versioned, validate
from mpsim.pipeline.core.yaml_reader import read_yaml

logger = logging.getLogger(__name__)

LOCK_FILE = "mpsim.lock"


def check_lock_format(root: Path) -> None:
    """Refuse a lock that a later release wrote. A damaged one is merely stale."""
    validate(Versioned, {"format": _read(root).get("format", 1)}, str(root / LOCK_FILE))


def write_lock(root: Path) -> None:
    write_text(root / LOCK_FILE, f"format: 1\ncode: '{_installed_digest()}'\n")


def warn_if_stale(root: Path) -> None:
    if (root / LOCK_FILE).exists() and _read(root).get("code") != _installed_digest():
        logger.warning(
            f"{LOCK_FILE} is of another version of mpsim, so `dvc repro` may skip stages that have changed. "
            f"Run `mpsim init .` in {root}."
        )


def _read(root: Path) -> dict[str, object]:
    with suppress(UserError):
        return read_yaml(root / LOCK_FILE)
    return {}


@cache
def _installed_digest() -> str:
    """A digest of the bytes, as DVC would take in a checkout. Parsing the source would slow every command down."""
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in package_files())).hexdigest()[:16]
