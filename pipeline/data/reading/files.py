"""Open a file as a table, and find the files that go with it. The content tells the format: extensions mislead."""

import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO

from mpsim.pipeline.core.decoding import MAX_LINE, EncodingError, NumberedLine, Pipe, TextFile, may_pause
from mpsim.pipeline.core.packing import MAX_EMPTY_LINES, ZIP, unpacked

from .binary_files import read_parquet, read_workbook
from .delimited import read_delimited
from .options import ReadOptions
from .records import read_json_array, read_json_lines
from .table import ReadError, ReadLog, Row, Table, peek_lines

STDIN = Path("-")

_JSON_LINES = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*"[^\t]*\]\s*$)')
_JSON_ARRAY = re.compile(r'\s*\[(\s*[{[]\s*"|\s*\[[\d.\s-]+,|[ \t]*[\r\n]|[\s[]{8}|\s*\]\s*$)')
# A sentence may start with a tag, so XML is told by its declaration, or by a tag that is alone on its line.
_NOT_READ = {
    r"(?i)\s*<(!doctype html|html[\s>]|table[\s>])": "HTML",
    r"\s*<(\?xml|!DOCTYPE|!--|[\w:.-]+( [^<>]*)?>\s*[\r\n]\s*<)": "XML",
    r"\{\\rtf": "rich text (RTF)",
    r"\s*//.*\n\s*[\[{]": "JSON with comments (//)",
    r"%PDF-": "PDF",
    r"\s*```\w*[\r\n]": "text inside a Markdown code fence (```)",
}
_SEMEVAL_INPUT = re.compile(r"(STS\d*)\.input\.", re.IGNORECASE)
_HALF_SCORED = "STS.gs.track6.tr-en.txt"  # SemEval 2017 scored only the first half of this track
_CASTOR_SENTENCES = ("a.toks", "b.toks")


@contextmanager
def open_table(
    path: Path, options: ReadOptions, *, one_array: bool = False, on_pause: Callable[[], None] | None = None
) -> Iterator[Table]:
    """The table in a file, a Castor folder or `STDIN`.

    Args:
        path: Where it is.
        options: How it is written.
        one_array: Whether `["a", "b"]` is a JSON array of two rows, and not one row of JSON Lines.
        on_pause: If given, a pipe gives its rows as they arrive, and this is called whenever its writer pauses.
    """
    log = ReadLog("standard input" if path == STDIN else str(path))
    try:
        if path != STDIN and path.is_dir():
            yield _read_castor(path, options, log)
            return
        with ExitStack() as scratch:
            stream = scratch.enter_context(_open(path, log))
            if on_pause and may_pause(stream):
                stream = io.BufferedReader(Pipe(stream, on_pause))
            stream = unpacked(stream, log.name)
            if isinstance(stream.raw, Pipe):  # a packed stream has no lines to count
                log.pipe = stream.raw
            yield _read(stream, path, options, log, scratch, one_array)
    except EncodingError as error:
        raise ReadError(f"{error} Or name its encoding with --encoding.") from None


def _open(path: Path, log: ReadLog) -> io.BufferedReader:
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else path.open("rb")
    except OSError as error:
        log.refuse(f"{error.strerror}.")


def _read(
    stream: io.BufferedReader, path: Path, options: ReadOptions, log: ReadLog, scratch: ExitStack, one_array: bool
) -> Table:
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
        table = read_workbook(_seekable(stream, scratch), options, log)
    elif start.startswith(b"PAR1\x15"):
        log.unit, log.facts["format"] = "row", "Parquet"
        table = read_parquet(_seekable(stream, scratch), options, log)
    elif _JSON_ARRAY.match(marks) or (one_array and marks.lstrip().startswith("[")):
        log.facts["format"] = "JSON array"
        table = read_json_array(_lines(stream, options.encoding, log, sys.maxsize - 1), options, log)
    else:
        return _read_text(stream, path, options, log)
    return replace(table, rows=islice(table.rows, options.skip_rows, None))


def _read_text(stream: io.BufferedReader, path: Path, options: ReadOptions, log: ReadLog) -> Table:
    log.facts["format"] = "delimited text"
    head, lines = peek_lines(islice(_lines(stream, options.encoding, log), options.skip_rows, None), log)
    first = next((text for _, text in head if text.strip()), "")
    if not options.delimiter and ({".jsonl", ".ndjson"} & set(path.suffixes) or _JSON_LINES.match(first)):
        log.facts["format"] = "JSON Lines"
        return read_json_lines(lines, options, log)
    if not _SEMEVAL_INPUT.match(path.name) or options.header or options.delimiter:
        return read_delimited(lines, options, log)
    log.facts["format"] = "SemEval input"
    table = read_delimited(lines, options.but(delimiter="\t", quotes=bool(options.quotes)), log)
    return replace(table, starts_with_sentences=True)


def _lines(
    stream: io.BufferedReader, encoding: str | None, log: ReadLog, longest: int = MAX_LINE
) -> Iterator[NumberedLine]:
    text = TextFile(stream, log.name, encoding, longest, log.pipe)
    log.facts["encoding"] = text.encoding
    last_filled = 0
    for number, line in text:
        if line.strip(" "):
            last_filled = number
        elif number - last_filled > MAX_EMPTY_LINES:
            log.refuse(f"over {MAX_EMPTY_LINES:,} empty lines in a row start here. Remove them.", last_filled + 1)
        # Files joined by `cat` keep their byte-order marks, and DOS ended files with Ctrl-Z.
        yield number, "" if line == "\x1a" else line.lstrip("\ufeff")


def _seekable(stream: io.BufferedReader, scratch: ExitStack) -> IO[bytes]:
    """Both binary formats keep their index at the end, so a pipe is first copied to disk."""
    if isinstance(stream.raw, io.FileIO) and stream.seekable():
        return stream
    copy = scratch.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _stripped_lines(path: Path, encoding: str | None, log: ReadLog) -> Iterator[str]:
    with _open(path, log) as stream:
        yield from (text.strip() for _, text in _lines(stream, encoding, log))


def _read_castor(folder: Path, options: ReadOptions, log: ReadLog) -> Table:
    log.facts["format"] = "Castor folder"
    for name in _CASTOR_SENTENCES:
        if not (folder / name).is_file():
            log.refuse(f"a folder without {name}. Name a file of pairs, or a folder of a.toks, b.toks and sim.txt.")

    def rows() -> Iterator[Row]:
        sides = (_stripped_lines(file, options.encoding, log) for file in sentence_files(folder))
        for number, cells in enumerate(zip_longest(*sides), start=1):
            if None in cells and any(cells):
                log.refuse(f"{_CASTOR_SENTENCES[cells.index(None)]} has ended, but the other file goes on.", number)
            yield Row(number, [cell or "" for cell in cells])

    return Table(rows(), options, log, starts_with_sentences=True)


def sentence_files(path: Path) -> list[Path]:
    """The files that hold the sentences of `path`: itself, or those of Castor's folder."""
    return [path / name for name in _CASTOR_SENTENCES] if path.is_dir() else [path]


def find_gold(path: Path, options: ReadOptions) -> Path | None:
    """The file that holds the labels of `path`, if they are kept apart. It is looked for beside `path` first."""
    if options.gold:
        named = Path(options.gold.replace("{stem}", path.stem)).expanduser()
        return path.parent / named if (path.parent / named).exists() else named
    places = []
    if path.is_dir():
        places = [path / "sim.txt"]
    elif _SEMEVAL_INPUT.match(path.name):
        name = _SEMEVAL_INPUT.sub(r"\1.gs.", path.name)
        places = [path.with_name(name), path.absolute().parent.parent / "STS2017.gs" / name]
    return None if options.label_column else next(filter(Path.is_file, places), None)


def read_gold(path: Path, lines: list[int], name: str) -> list[NumberedLine]:
    """The label, with its line, of each pair on these `lines` of the file `name`. It is empty if nobody scored it."""
    log = ReadLog(str(path))
    labels = dict(enumerate(_stripped_lines(path, None, log), 1))
    scored = {number for number, label in labels.items() if label}
    if not (scored <= set(lines) and lines[-1] <= len(labels)):
        # The files don't match line for line, as when only one has a header, so go by position.
        lines = list(range(1, len(lines) + 1))
    if (len(labels) < len(lines) and path.name != _HALF_SCORED) or not scored <= set(lines):
        log.refuse(
            f"has {len(labels):,} lines for the {len(lines):,} pairs of {name}. "
            "Give each pair a line, a blank one if it has no label."
        )
    return [(line, labels.get(line, "")) for line in lines]
