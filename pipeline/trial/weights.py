"""The checksums of the weights that a sweep keeps of a trial."""

from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import file_digest, visible_files
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned

CHECKSUMS = ".checksums.json"


class _Checksums(Versioned):
    """The sha256 of each file in a folder of weights."""

    files: dict[str, str]


def write_checksums(folder: Path) -> None:
    digests = {name: file_digest(file) for name, file in visible_files(folder).items()}
    write_stored(_Checksums(files=digests), folder / CHECKSUMS)


def verify_checksums(folder: Path) -> None:
    """Raise UserError unless each file is as it was kept."""
    for name, digest in read_stored(_Checksums, folder / CHECKSUMS, "").files.items():
        if not (folder / name).is_file() or file_digest(folder / name) != digest:
            raise UserError(f"{name} is missing or altered: its checksum is wrong.")
