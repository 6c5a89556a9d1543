"""Where the package and the user's cache are, atomic text files, and digests of files and values."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from mpsim.model.files import replacing

PACKAGE_ROOT = Path(__file__).resolve().parents[2]
PUBLIC_MODULES = [PACKAGE_ROOT / "systems.py", PACKAGE_ROOT / "nn.py"]  # what users' systems are written with
SOURCE_FOLDERS = ("model", "pipeline")
_WORTH_REMEMBERING = 50_000_000  # bytes


def package_files() -> list[Path]:
    """All of mpsim's source. In a checkout, the root may hold the user's own files too."""
    inner = (file for folder in SOURCE_FOLDERS for file in (PACKAGE_ROOT / folder).rglob("*.py"))
    return [PACKAGE_ROOT / "__init__.py", *PUBLIC_MODULES, *sorted(inner)]


def user_cache() -> Path:
    """Downloads that all of a user's workspaces share."""
    return Path(os.environ.get("MPSIM_CACHE") or user_cache_path("mpsim")).expanduser().absolute()


def visible_files(folder: Path) -> dict[str, Path]:
    """The files below a folder by their relative paths, without hidden ones, such as a killed writer leaves."""
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {name: file for name, file in files.items() if "/." not in f"/{name}"}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files by their paths relative to a folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def folder_bytes(folder: Path) -> int:
    return sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def value_digest(value: object) -> str:
    """A short digest of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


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
