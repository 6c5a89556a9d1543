"""Bring reports/ up to date, and touch nothing in it that mpsim did not write."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.validation import Versioned

_INVENTORY = ".generated.json"


class Inventory(Versioned):
    """The files that mpsim wrote, which are the only ones that it deletes."""

    files: tuple[str, ...] = ()


def publish(folder: Path, files: Mapping[str, str]) -> None:
    files = dict(files)  # all are drawn before any is written
    stale = set(_inventory(folder).files) - files.keys()
    # Listed before they exist, so that the next run can tidy up after an interrupted one.
    _write_inventory(folder, stale | files.keys())
    for name in stale:
        if (path := folder / name).resolve().is_relative_to(folder.resolve()):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()
    for name, content in files.items():
        _write(folder / name, content)
    _write_inventory(folder, files)


def withdraw(folder: Path) -> None:
    """Delete what mpsim wrote in a folder, and the folder if that was all."""
    publish(folder, {})
    (folder / _INVENTORY).unlink()
    with suppress(OSError):
        folder.rmdir()
        folder.parent.rmdir()


def _inventory(folder: Path) -> Inventory:
    path = folder / _INVENTORY
    return read_stored(Inventory, path, "Delete it.") if path.exists() else Inventory()


def _write_inventory(folder: Path, names: Iterable[str]) -> None:
    _write(folder / _INVENTORY, Inventory(files=tuple(sorted(names))).model_dump_json(indent=2) + "\n")


def _write(path: Path, content: str) -> None:
    data = content.encode()
    if not (path.is_file() and path.read_bytes() == data):
        with replacing(path) as scratch:
            scratch.write_bytes(data)
