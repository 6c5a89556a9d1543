"""`mpsim score`: a line out for each pair in, in constant memory."""

import csv
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import csv_cell, one_line
from mpsim.pipeline.data.reading import STDIN, ReadOptions, stream_pairs

from .classes import LABEL, likeliest, probability_columns
from .model import TrainedModel


def score_pairs(
    model: TrainedModel, pairs: Iterable[tuple[str, str]], out: TextIO, *, decide: bool, as_csv: bool
) -> None:
    """With `decide`, a binary model's 1 or 0 takes the place of its probability, and a class's name stands alone."""
    if decide and model.threshold is None and not model.classes:
        raise UserError(f"{model.folder} gives {model.target.kind} scores, so it has no yes or no. Leave out --decide.")
    writer = csv.writer(out, lineterminator="\n")
    header: list[list[object]] = [["a", "b", *_columns(model, decide)]]
    for chunk, scores in model.score_in_chunks(pairs):
        rows = _rows(model, scores, decide)
        if as_csv:
            whole = [[a, b, *row] for a, b, row in zip(chunk.a, chunk.b, rows, strict=True)]
            writer.writerows(map(_cell, row) for row in header + whole)
            header = []
        else:
            out.writelines(_line(model.classes, *row) for row in rows)
        out.flush()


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
    return csv_cell(" ".join(value.splitlines())) if isinstance(value, str) else value


def _line(classes: Sequence[str], answer: object, *probabilities: object) -> str:
    named = (f"{name}={probability:.6f}" for name, probability in zip(classes, probabilities, strict=False))
    return "\t".join(map(one_line, [str(answer), *named])) + "\n"


def pairs_named(arguments: Sequence[str], options: ReadOptions) -> Callable[[TrainedModel], Iterable[tuple[str, str]]]:
    """The pairs that the command line stands for: those of a file or of standard input, or two sentences.

    A mistake is refused at once, and the pairs are read once the model is loaded, which knows their columns' order.
    """
    match arguments:
        case []:
            if not sys.stdin.isatty():
                return lambda model: stream_pairs(STDIN, options, model.sides)
        case [file]:
            if Path(file) == STDIN or os.path.exists(file):  # noqa: PTH110  (Path.exists raises on a long sentence)
                return lambda model: stream_pairs(Path(file), options, model.sides)
            raise UserError(f"{file}: no such file. Name a file of pairs, or two sentences.")
        case [a, b]:
            if not all(map(os.path.isfile, arguments)):
                return lambda model: [(a, b)]
    raise UserError("Name one file, or two sentences in quotes, or pipe the pairs in.")
