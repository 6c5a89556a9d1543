"""The checksums of the weights that a sweep keeps of a trial."""

from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import file_digest
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned

_FILE = ".checksums.json"


class _Checksums(Versioned):
    """The sha256 of each file in a folder of weights."""

    files: dict[str, str]


def write_checksums(folder: Path) -> None:
    files = filter(Path.is_file, sorted(folder.rglob("*")))
    digests = {file.relative_to(folder).as_posix(): file_digest(file) for file in files}
    write_stored(_Checksums(files=digests), folder / _FILE)


def verify_checksums(folder: Path) -> None:
    """Weights that the first release kept have none, and pass."""
    if (folder / _FILE).exists():
        for name, digest in read_stored(_Checksums, folder / _FILE, "").files.items():
            if not (folder / name).is_file() or file_digest(folder / name) != digest:
                raise UserError(f"{name} is missing or altered: its checksum is wrong.")
