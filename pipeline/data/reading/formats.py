"""Open a file and tell its format from its content, since extensions mislead and standard input has none."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import IO

from mpsim.pipeline.core.decoding import EncodingError, Pipe, may_pause
from mpsim.pipeline.core.packing import ZIP, unpacked

from .companions import is_semeval_input, read_castor
from .delimited import read_delimited
from .json_files import is_json_array, is_json_lines, read_json_array, read_json_lines
from .log import ReadError, ReadLog
from .options import ReadOptions
from .parquet import read_parquet
from .rows import RowStream, peek_lines, read_lines
from .workbook import read_workbook

STDIN = Path("-")

# A sentence may start with a tag, so XML is told by its declaration, or by a tag that is alone on its line.
_NOT_READ = {
    r"(?i)\s*<(!doctype html|html[\s>]|table[\s>])": "HTML",
    r"\s*<(\?xml|!DOCTYPE|!--|[\w:.-]+( [^<>]*)?>\s*[\r\n]\s*<)": "XML",
    r"\{\\rtf": "rich text (RTF)",
    r"\s*//.*\n\s*[\[{]": "JSON with comments (//)",
    r"%PDF-": "PDF",
    r"\s*```\w*[\r\n]": "text inside a Markdown code fence (```)",
}


@contextmanager
def open_rows(
    path: Path, options: ReadOptions, *, one_array: bool = False, on_pause: Callable[[], None] | None = None
) -> Iterator[RowStream]:
    """With `one_array`, `["a", "b"]` is a JSON array of two rows, and not one row of JSON Lines.

    With `on_pause`, a pipe gives its rows as they arrive, and that is called whenever its writer pauses.
    """
    log = ReadLog("standard input" if path == STDIN else str(path))
    with ExitStack() as stack:
        try:
            if path != STDIN and path.is_dir():
                log.facts["format"] = "Castor folder"
                yield read_castor(path, options, log)
            else:
                yield _read(_open(path, stack, log, on_pause), path, options, stack, log, one_array)
        except EncodingError as error:
            raise ReadError(f"{error} Or name its encoding with --encoding.", "encoding") from None


def _open(path: Path, stack: ExitStack, log: ReadLog, on_pause: Callable[[], None] | None) -> io.BufferedReader:
    try:
        stream = open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else path.open("rb")  # noqa: SIM115
    except OSError as error:
        log.refuse(f"{error.strerror}.")
    stack.enter_context(stream)
    if on_pause and may_pause(stream):
        stream = io.BufferedReader(Pipe(stream, on_pause))
    content = unpacked(stream, log.name)
    if isinstance(content.raw, Pipe):  # a packed stream has no lines to count
        log.pipe = content.raw
    return content


def _read(
    stream: io.BufferedReader, path: Path, options: ReadOptions, stack: ExitStack, log: ReadLog, one_array: bool
) -> RowStream:
    start = stream.peek()
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        log.refuse("an old .xls or .doc file, or one with a password. Save it as plain .xlsx or as CSV.")
    # The ASCII among the first bytes is the same in every encoding, and comes before any limit on lines.
    marks = "" if options.delimiter else start.replace(b"\0", b"").decode("ascii", "replace").lstrip("\ufffd")
    for sign, kind in _NOT_READ.items():
        if re.match(sign, marks) and not options.skip_rows:
            log.refuse(f"{kind} is not read. Save or convert the pairs as CSV, xlsx or JSON, with a row for each.")
    if start.startswith(ZIP):
        log.unit, log.facts["format"] = "row", "xlsx"
        table = read_workbook(_seekable(stream, stack), options.sheet, log)
    elif start.startswith(b"PAR1\x15"):
        log.unit, log.facts["format"] = "row", "Parquet"
        table = read_parquet(_seekable(stream, stack), options, log)
    elif is_json_array(marks) or (one_array and marks.lstrip().startswith("[")):
        log.facts["format"] = "JSON array"
        table = read_json_array(read_lines(stream, options.encoding, log, sys.maxsize - 1), options, log)
    else:
        return _read_text(stream, path, options, log)
    return replace(table, rows=islice(table.rows, options.skip_rows, None))


def _read_text(stream: io.BufferedReader, path: Path, options: ReadOptions, log: ReadLog) -> RowStream:
    log.facts["format"] = "delimited text"
    lines = read_lines(stream, options.encoding, log)
    head, lines = peek_lines(dropwhile(lambda line: line[0] <= options.skip_rows, lines), log)
    if not options.delimiter and ({".jsonl", ".ndjson"} & set(path.suffixes) or is_json_lines(head)):
        log.facts["format"] = "JSON Lines"
        return read_json_lines(lines, options, log)
    if not is_semeval_input(path) or options.header or options.delimiter:
        return read_delimited(lines, options, log)
    log.facts["format"] = "SemEval input"
    options = options.model_copy(update={"delimiter": "\t", "quotes": bool(options.quotes)})
    return replace(read_delimited(lines, options, log), sentences=(0, 1))


def _seekable(stream: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    """Both binary formats keep their index at the end, so a pipe is first copied to disk."""
    if isinstance(stream.raw, io.FileIO) and stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy
