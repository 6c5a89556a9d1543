"""Work that is done once for all of a user's workspaces."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mpsim.model.files import replacing

from .files import file_digest, value_digest, write_text
from .paths import user_cache

_WORTH_REMEMBERING = 50_000_000  # bytes


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the user's cache. If it is missing, `fill` creates it under another name, in one process only."""
    folder = user_cache() / name
    if folder.is_dir():
        return folder
    from .locks import file_lock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(Path(f"{folder}.lock")):
        if not folder.is_dir():
            with replacing(folder) as scratch:
                fill(scratch)
    return folder


def checksum(path: Path, algorithm: str = "sha256") -> str:
    """A file's `algorithm:digest`. That of a large file is remembered until the file is touched."""
    status = path.stat()
    if status.st_size < _WORTH_REMEMBERING:
        return f"{algorithm}:{file_digest(path, algorithm)}"
    identity = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, algorithm]
    note = user_cache() / "checksums" / value_digest(identity)
    with suppress(OSError):
        return note.read_text()
    found = f"{algorithm}:{file_digest(path, algorithm)}"
    with suppress(OSError):  # a read-only cache only costs time
        write_text(note, found)
    return found


def has_checksum(path: Path, expected: str) -> bool:
    return checksum(path, expected.partition(":")[0]) == expected
