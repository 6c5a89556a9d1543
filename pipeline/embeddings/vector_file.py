"""Stream a vector file: GloVe, word2vec (text or binary) or fastText's .vec, plain or packed."""

import codecs
import io
import itertools
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NoReturn

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.packing import MAX_EMPTY_LINES, PEEK_BYTES, ZIP, unpacked, unzipped

logger = logging.getLogger(__name__)

MAX_LINE_BYTES = 1_000_000
_MAX_BINARY_KEY_BYTES = 10_000
_LINES_TO_GUESS_FROM = 100
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\d{1,12})[ \t]+([1-9]\d{0,4})[ \t]*(?:\r\n?|\n)")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_REST_OF_PHRASE = re.compile(rb"[^\x00-\x1f]{0,200} ")
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
_FLOAT32_MAX = float(np.finfo(np.float32).max)

Entry = tuple[str, NDArray[np.float32]]
_RawEntry = tuple[bytes, NDArray[np.float32]]


def read_vectors(path: Path, member: str | None = None) -> Iterator[Entry]:
    """Each key with its vector, in the file's order. `member` picks one of several files in a zip archive."""
    count = not_utf8 = 0
    with _open(path, member) as file:
        for key, vector in _entries(file, file.peek(), str(path)):
            # Word by word, not by file: word2vec cuts long words inside a character, and the rest are still UTF-8.
            try:
                word = key.decode()
            except UnicodeDecodeError:
                word = key.decode("cp1252", errors="replace")
                not_utf8 += 1
            count += 1
            yield word, vector
    if not count:
        raise UserError(f"{path} holds no vectors. Each line should hold a word and then its numbers.")
    if not_utf8:
        logger.warning(f"{path}: words that are not UTF-8 were read as Windows-1252 ({not_utf8:,} of {count:,}).")


def is_fasttext_model(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_FASTTEXT_MODEL)) == _FASTTEXT_MODEL


@contextmanager
def _open(path: Path, member: str | None) -> Iterator[io.BufferedReader]:
    """The file's content, unpacked. Its first bytes tell how it is packed, whatever its name says."""
    file: io.BufferedReader = io.BufferedReader(io.FileIO(path), PEEK_BYTES)
    with file:
        if file.peek().startswith(ZIP):
            try:
                archive = zipfile.ZipFile(file)
                content = unzipped(archive, _choose_member(archive, member, path), str(path))
            except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
                raise UserError(f"{path}: the archive is cut off or damaged ({error}). Fetch it again.") from None
        elif member:
            raise UserError(f"{path} is not a zip archive, so it has no member '{member}'. Remove that setting.")
        else:
            content = unpacked(file, str(path))
        if content.peek().startswith(ZIP):
            raise UserError(f"{path} is packed twice. Unpack it, and name the file that it holds.")
        yield content


def _choose_member(archive: zipfile.ZipFile, member: str | None, path: Path) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    extras = ("readme", "licen", "meta.json", ".")
    candidates = [name for name in names if not Path(name).name.lower().startswith(extras)]
    if member is None and len(candidates) == 1:
        member = candidates[0]
    if member is None or member not in names:
        raise UserError(f"{path} holds {', '.join(names) or 'no files'}. Name one of them in the setting `member`.")
    return member


def _entries(file: IO[bytes], start: bytes, where: str) -> Iterator[_RawEntry]:
    if start.startswith(_FASTTEXT_MODEL):
        raise UserError(f"{where} holds a whole fastText model, which can't be streamed. Unpack it first.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _text_entries(_lines(file, "utf-16", where), where)
    header = _HEADER.match(start)
    if header and _is_binary(start[header.end() :], int(header[2])):
        file.read(header.end())
        return _binary_entries(file, int(header[1]), int(header[2]), where)
    if b"\0" in start[:100]:
        raise UserError(f"{where} is neither text nor word2vec's binary format. Export the vectors as text.")
    file.read(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
    return _text_entries(_lines(file, "latin-1", where), where)


def _is_binary(body: bytes, dim: int) -> bool:
    first_line = next(iter(body.lstrip().splitlines()), b"")
    if _trailing_numbers(first_line.split()) >= min(dim, 2):
        return False
    first_vector = body.partition(b" ")[2][: 4 * dim]
    try:
        codecs.getincrementaldecoder("utf-8")().decode(first_vector)
    except UnicodeDecodeError:
        return True
    return bool(_CONTROL_BYTE.search(body))


def _binary_entries(file: IO[bytes], count: int, dim: int, where: str) -> Iterator[_RawEntry]:
    """A record is a word, a blank and `dim` floats. Some writers add a line feed."""
    longest_record = _MAX_BINARY_KEY_BYTES + 1 + 4 * dim
    buffer, position = b"", 0
    for number in range(1, count + 1):
        if len(buffer) - position < longest_record:
            buffer, position = buffer[position:] + file.read(16 * longest_record), 0
        blank = buffer.find(b" ", position, position + _MAX_BINARY_KEY_BYTES)
        if blank < 0 or blank + 1 + 4 * dim > len(buffer):
            raise UserError(f"{where} is cut off or damaged at vector {number:,} of {count:,}. Fetch it again.")
        blank = _end_of_key(buffer, blank, dim)
        vector = np.frombuffer(buffer, "<f4", dim, blank + 1)
        if not np.isfinite(vector).all():
            raise UserError(f"{where}, vector {number:,}: not all of its values are finite. Mend or remove it.")
        yield buffer[position:blank].lstrip(b"\n"), vector
        position = blank + 1 + 4 * dim
    if (buffer[position:] + file.read(PEEK_BYTES)).strip():
        raise UserError(f"{where} goes on after the {count:,} vectors that its header announces. Fetch it again.")


def _end_of_key(buffer: bytes, first: int, dim: int) -> int:
    """Which blank ends a key that may be a phrase: the `first`, unless only a later one is followed by a vector.

    Any bytes are floats, so their sizes decide. Text and misaligned floats give ones such as 7e34.
    """

    def odd_values(blank: int) -> int:
        sizes = np.abs(np.frombuffer(buffer, "<f4", dim, blank + 1))
        return dim - int(np.count_nonzero((sizes == 0) | ((sizes > 1e-12) & (sizes < 1e6))))

    rest = _REST_OF_PHRASE.match(buffer, first + 1, len(buffer) - 4 * dim)
    if not rest or not odd_values(first):
        return first
    best = min((at for at in range(first, rest.end()) if buffer[at] == ord(" ")), key=odd_values)
    return best if odd_values(best) <= dim // 10 else first


def _lines(file: IO[bytes], encoding: str, where: str) -> Iterator[tuple[int, bytes]]:
    """The numbered lines that aren't blank. As bytes, they split only at ASCII blanks, and words keep the others."""
    back_to_bytes = "utf-8" if encoding == "utf-16" else encoding
    filled = 0
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise UserError(
                    f"{where}, line {number}: over {MAX_LINE_BYTES:,} bytes. Put each word on its own line."
                )
            if content := line.encode(back_to_bytes).rstrip():
                filled = number
                yield number, content
            elif number - filled > MAX_EMPTY_LINES:
                raise UserError(f"{where}, line {number}: over {MAX_EMPTY_LINES:,} empty lines in a row. Remove them.")


def _text_entries(lines: Iterator[tuple[int, bytes]], where: str) -> Iterator[_RawEntry]:
    first = list(itertools.islice(lines, _LINES_TO_GUESS_FROM))
    if not first:
        return
    if header := _HEADER.fullmatch(first[0][1] + b"\n"):
        announced, dim = int(header[1]), int(header[2])
        del first[0]
    elif len(first) > 1 and all(_is_decimal(line.split()[0]) for _, line in first):
        raise UserError(
            f"{where} holds numbers but no words. Begin each line with the word that its numbers stand for."
        )
    else:
        # A word may hold blanks and end in a number, so the lines vote on the width.
        votes = Counter(_trailing_numbers(line.split()) for _, line in first)
        announced, dim = None, max(sorted(votes), key=votes.__getitem__)
    if not dim:
        number, line = next((number, line) for number, line in first if not _trailing_numbers(line.split()))
        _refuse(line, where, number, "expected a word and then numbers such as -0.25, with blanks between them")
    count = 0
    for number, line in itertools.chain(first, lines):
        count += 1
        yield _parse(line, dim, where, number)
    if announced not in (None, count):
        raise UserError(
            f"{where}: its header announces {announced:,} vectors, but it holds {count:,}. "
            "Fetch it again or, if you cut it on purpose, remove the header."
        )


def _parse(line: bytes, dim: int, where: str, number: int) -> _RawEntry:
    fields = line.rsplit(None, dim)
    if len(fields) == dim and line[:1].isspace():
        fields.insert(0, b" ")  # the vector of the blank itself
    key = fields[0].strip() or b" "
    *before, last = key.rsplit(None, 1) or [key]
    if len(fields) <= dim or b"\t" in key or (before and _is_decimal(last)):
        problem = f"expected a word and {dim} numbers, but found {len(line.split()) - 1} fields after the first"
        _refuse(line, where, number, f"{problem}. Mend or remove the line")
    try:
        vector = np.array(list(map(float, fields[1:])))
    except ValueError:
        wrong = next(field for field in fields[1:] if not _is_number(field)).decode(errors="replace")
        _refuse(line, where, number, f"expected {dim} numbers, and {wrong[:40]!r} is not one. Mend or remove the line")
    if not np.abs(vector).max() <= _FLOAT32_MAX:
        _refuse(line, where, number, "not all of its values are finite. Mend or remove the line")
    return key, vector.astype(np.float32)


def _trailing_numbers(fields: list[bytes]) -> int:
    return sum(1 for _ in itertools.takewhile(_is_number, reversed(fields[1:])))


def _is_decimal(field: bytes) -> bool:
    return b"." in field and _is_number(field)


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _refuse(line: bytes, where: str, number: int, problem: str) -> NoReturn:
    raise UserError(f"{where}, line {number} ({line[:30].decode(errors='replace')!r}…): {problem}.") from None
