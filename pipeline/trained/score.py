"""`mpsim score`: a line out for each row in, in constant memory."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import csv_cell, csv_writer, one_line, without_controls
from mpsim.pipeline.data.reading import STDIN, ReadOptions, stream_pairs

from .model import CHUNK, LABEL, Scorer, TrainedModel, likeliest, probability_columns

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
    """Write a line for each row, which is empty if it holds no pair. `decide` writes only a 1 or 0, or a class."""
    if decide and model.threshold is None and not model.classes:
        raise UserError(f"{model.folder} gives {model.target.kind} scores, so it has no yes or no. Leave out --decide.")
    score, columns = Scorer(model), ["a", "b", *_columns(model, decide)]
    header = [columns]  # written with the first rows, so that an input which is refused prints nothing
    waiting: list[tuple[str, str] | None] = []

    def flush() -> None:
        if not waiting:
            return
        answers = iter(_answers(model, score(filter(None, waiting)), decide))
        if as_csv:
            table = [[*row, *next(answers)] if row else [""] * len(columns) for row in waiting]
            csv_writer(out).writerows(map(_cell, row) for row in [*header, *table])
        else:
            out.writelines(_line(model.classes, *next(answers)) if row else "\n" for row in waiting)
        header.clear()
        waiting.clear()
        out.flush()

    remembering = options.remembering(model.remembered)
    rows = stream_pairs(source, remembering, on_pause=flush) if isinstance(source, Path) else source
    for row in rows:
        waiting.append(row)
        if len(waiting) == CHUNK:
            flush()
    flush()


def _columns(model: TrainedModel, decide: bool) -> list[str]:
    if model.classes:
        return [LABEL] if decide else [LABEL, *probability_columns(model.classes)]
    return ["decision" if decide else "score"]


def _answers(model: TrainedModel, scores: NDArray[np.float64], decide: bool) -> list[list[object]]:
    """Each pair's cells under `_columns`."""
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
