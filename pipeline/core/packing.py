"""Unpack users' compressed files as streams, and refuse those that unpack to far more than real data does."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from .errors import UserError
from .text import size

MAX_RATIO = 100  # text shrinks about 4 times, and a workbook's XML about 20
ANY_RATIO_BYTES = 100_000_000  # what unpacks to less is harmless
MAX_EMPTY_LINES = 100_000  # in a row: they pack into nothing, and take long to pass over
PEEK_BYTES = 2**16
ZIP = b"PK\x03\x04"

_COMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_ARCHIVES = {
    rb"(?s).{257}ustar(\0|  \0)": "a tar archive",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!\x1a": "a RAR archive",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"\x04\x22\x4d\x18": "packed with LZ4",
} | dict.fromkeys(_COMPRESSORS, "packed twice")


def unpacked(stream: io.BufferedReader, name: str) -> io.BufferedReader:
    """The content of a stream that may be packed with gzip, bzip2 or xz. Its first bytes tell, whatever its name."""
    if decompress := next((each for magic, each in _COMPRESSORS.items() if re.match(magic, stream.peek())), None):
        packed = _Counted(stream)
        stream = io.BufferedReader(_Unpacking(decompress(packed), lambda: packed.count, name), PEEK_BYTES)
    return _unless_archive(stream, name)


def unzipped(archive: zipfile.ZipFile, member: str, name: str) -> io.BufferedReader:
    """The content of one file of a zip archive."""
    entry = archive.getinfo(member)
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    if entry.flag_bits & 1 or entry.compress_type not in methods:
        raise UserError(f"{name} is encrypted, or packed in a way that Python can't read. Unpack it first.")
    check_ratio(entry.compress_size, entry.file_size, name)
    content = _Unpacking(archive.open(entry), lambda: entry.compress_size, name)
    return _unless_archive(io.BufferedReader(content, PEEK_BYTES), name)


def check_ratio(packed: int, whole: int, name: str, remedy: str = "unpack it first") -> None:
    """Refuse `packed` bytes that unpack to `whole`, if only a run of repeated bytes could shrink so much."""
    if whole > max(ANY_RATIO_BYTES, MAX_RATIO * packed):
        raise UserError(
            f"{name}: {size(packed)} of it unpack to {size(whole)}, past the limit of {MAX_RATIO} times the packed "
            f"size. Look for a huge cell or line; if the content is right, {remedy}."
        )


def _unless_archive(stream: io.BufferedReader, name: str) -> io.BufferedReader:
    for magic, kind in _ARCHIVES.items():
        if re.match(magic, stream.peek()):
            raise UserError(f"{name} is {kind}. Unpack it, and name the file that it holds.")
    return stream


class _Counted(io.RawIOBase):
    """A stream that knows how many bytes were taken from it, as a pipe doesn't."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self.count = stream, 0

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto1(buffer)
        self.count += count
        return count


class _Unpacking(io.RawIOBase):
    """What a decompressor gives, up to the limit, with its errors as messages."""

    def __init__(self, content: IO[bytes], packed: Callable[[], int], name: str) -> None:
        self._content, self._packed, self._name = content, packed, name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            chunk = self._content.read(len(buffer))
        except (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{self._name}: the packed data is damaged or cut off ({error}). Copy it again.") from None
        check_ratio(self._packed(), self._content.tell(), self._name)
        buffer[: len(chunk)] = chunk
        return len(chunk)
