"""`mpsim score`: a line out for each row in, in constant memory."""

import csv
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import csv_cell, one_line, without_controls
from mpsim.pipeline.data.reading import STDIN, ReadOptions, stream_pairs

from .model import CHUNK, LABEL, ChunkScorer, TrainedModel, chunks, likeliest, probability_columns

_GUESS = ReadOptions()


def score_pairs(
    model: TrainedModel,
    source: Path | Iterable[tuple[str, str]],
    out: TextIO,
    options: ReadOptions = _GUESS,
    *,
    decide: bool,
    as_csv: bool,
) -> None:
    """Write a line for each pair. With `decide`, it has only a binary model's 1 or 0, or a class's name."""
    if decide and model.threshold is None and not model.classes:
        raise UserError(f"{model.folder} gives {model.target.kind} scores, so it has no yes or no. Leave out --decide.")
    writer = _ScoreWriter(model, out, decide, as_csv)
    rows: Iterable[tuple[str, str] | None]
    if isinstance(source, Path):
        rows = stream_pairs(source, options.remembering(model.remembered), on_pause=writer.flush)
    else:
        rows = source
    for row in rows:
        writer.add(row)
    writer.flush()


class _ScoreWriter:
    """Gathers rows, and scores and writes them in batches. A row without a pair gets an empty answer."""

    def __init__(self, model: TrainedModel, out: TextIO, decide: bool, as_csv: bool) -> None:
        self._model, self._out, self._decide, self._as_csv = model, out, decide, as_csv
        self._score = ChunkScorer(model)
        self._waiting: list[tuple[str, str] | None] = []
        self._header = ["a", "b", *_columns(model, decide)]
        self._has_begun = False

    def add(self, row: tuple[str, str] | None) -> None:
        self._waiting.append(row)
        if len(self._waiting) == CHUNK:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = self._waiting, []
        scores = map(self._score, chunks(filter(None, rows)))
        answers = (answer for each in scores for answer in _rows(self._model, each, self._decide))
        if self._as_csv:
            table = [[*row, *next(answers)] if row else [""] * len(self._header) for row in rows]
            header = [] if self._has_begun else [self._header]
            csv.writer(self._out, lineterminator="\n").writerows(map(_cell, row) for row in [*header, *table])
        else:
            self._out.writelines(_line(self._model.classes, *next(answers)) if row else "\n" for row in rows)
        self._has_begun = True
        self._out.flush()


def _columns(model: TrainedModel, decide: bool) -> list[str]:
    if model.classes:
        return [LABEL] if decide else [LABEL, *probability_columns(model.classes)]
    return ["decision" if decide else "score"]


def _rows(model: TrainedModel, scores: NDArray[np.float64], decide: bool) -> list[list[object]]:
    if model.classes:
        names = likeliest(model.classes, scores)
        return [[name] if decide else [name, *row] for name, row in zip(names, scores.tolist(), strict=True)]
    values = (scores > model.threshold).astype(int) if decide and model.threshold is not None else scores
    return list(values[:, None].tolist())


def _cell(value: object) -> object:
    return csv_cell(without_controls(" ".join(value.splitlines()))) if isinstance(value, str) else value


def _line(classes: Sequence[str], answer: object, *probabilities: object) -> str:
    named = (f"{name}={probability:.6f}" for name, probability in zip(classes, probabilities, strict=False))
    return "\t".join(map(one_line, [str(answer), *named])) + "\n"


def pairs_named(arguments: Sequence[str]) -> Path | list[tuple[str, str]]:
    """The pairs that the command's arguments name: a file, standard input, or two sentences."""
    match arguments:
        case []:
            if not sys.stdin.isatty():
                return STDIN
        case [file]:
            if Path(file) == STDIN or os.path.exists(file):  # noqa: PTH110  (Path.exists raises on a long sentence)
                return Path(file)
            raise UserError(f"{file}: no such file. Name a file of pairs, or two sentences.")
        case [a, b]:
            if not all(map(os.path.isfile, arguments)):
                return [(a, b)]
    raise UserError("Name one file, or two sentences in quotes, or pipe the pairs in.")
