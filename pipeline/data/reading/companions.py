"""Layouts that spread their pairs over several files: SemEval's input and gold, and Castor's folder."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from .log import ReadLog
from .options import ReadOptions
from .parsing import RawPair
from .rows import RawRow, RowStream, read_lines

_SEMEVAL_INPUT = re.compile(r"(STS\d*)\.input\.", re.IGNORECASE)
_CASTOR_SENTENCES = ("a.toks", "b.toks")
_CASTOR_LABELS = "sim.txt"
# SemEval 2017 scored only the first half of this track.
_HALF_SCORED = "STS.gs.track6.tr-en.txt"


def is_semeval_input(path: Path) -> bool:
    return bool(_SEMEVAL_INPUT.match(path.name))


def find_gold(path: Path, options: ReadOptions) -> Path | None:
    """The file that holds the labels of `path`, if they are kept apart. It is looked for beside `path` first."""
    if options.gold:
        named = Path(options.gold.replace("{stem}", path.stem)).expanduser()
        return path.parent / named if (path.parent / named).exists() else named
    if options.label_column:
        return None
    places = []
    if path.is_dir():
        places = [path / _CASTOR_LABELS]
    elif is_semeval_input(path):
        name = _SEMEVAL_INPUT.sub(r"\1.gs.", path.name)
        places = [path.with_name(name), path.absolute().parent.parent / "STS2017.gs" / name]
    return next((place for place in places if place.is_file()), None)


def sentence_files(path: Path) -> list[Path]:
    """The files that hold the sentences of `path`: itself, or those of Castor's folder."""
    return [path / name for name in _CASTOR_SENTENCES] if path.is_dir() else [path]


def read_castor(folder: Path, options: ReadOptions, log: ReadLog) -> RowStream:
    if missing := [name for name in _CASTOR_SENTENCES if not (folder / name).is_file()]:
        log.refuse(f"a folder without {missing[0]}. Name a file of pairs, or a folder of a.toks, b.toks and sim.txt.")

    def rows() -> Iterator[RawRow]:
        sides = (_stripped_lines(folder / name, options.encoding) for name in _CASTOR_SENTENCES)
        for number, cells in enumerate(zip_longest(*sides), start=1):
            if None in cells and any(cells):
                log.refuse(f"{_CASTOR_SENTENCES[cells.index(None)]} has ended, but the other file goes on.", number)
            yield RawRow(number, [cell or "" for cell in cells])

    def _stripped_lines(file: Path, encoding: str | None) -> Iterator[str]:
        with file.open("rb") as stream:
            yield from (text.strip() for _, text in read_lines(stream, encoding, log))

    return RowStream(log, rows(), sentences=(0, 1))


class GoldFile:
    """A file with a label on each line. A blank line stands for a pair that nobody scored."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.log = ReadLog(str(path))
        try:
            with path.open("rb") as stream:
                self._labels = {number: text.strip() for number, text in read_lines(stream, None, self.log)}
        except OSError as error:
            self.log.refuse(f"{error.strerror}.")

    def label(self, raw_pairs: list[RawPair], log: ReadLog) -> list[RawPair]:
        log.facts["label"] = str(self._path)
        lines = [pair.line for pair in raw_pairs]
        scored = {number for number, label in self._labels.items() if label}
        if not (scored <= set(lines) and lines[-1] <= len(self._labels)):
            # The files don't match line for line, as when only one has a header, so go by position.
            lines = list(range(1, len(raw_pairs) + 1))
        too_short = len(self._labels) < len(raw_pairs) and self._path.name != _HALF_SCORED
        if too_short or not scored <= set(lines):
            self.log.refuse(
                f"has {len(self._labels):,} lines for the {len(raw_pairs):,} pairs of {log.name}. "
                "Give each pair a line, a blank one if it has no label."
            )
        return [
            pair._replace(label=self._labels.get(line, ""), label_line=line)
            for pair, line in zip(raw_pairs, lines, strict=True)
        ]
