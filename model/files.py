"""Atomic writes and format versions. They are down here because checkpoints need them on a machine without the rest."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a free path. The file or folder that the block makes there takes the place of `path`, if it succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name[:40]}.", suffix=".partial") as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        yield new
        try:
            if new.is_dir() and path.is_dir():  # a rename replaces a file, but not a full folder
                path.rename(old)
            new.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def check_format(version: int, newest: int = 1) -> int:
    """Return the version of something stored, or raise ValueError if a later release wrote it."""
    if version > newest:
        raise ValueError(f"format {version} needs a newer mpsim; this one reads up to {newest}")
    return version
