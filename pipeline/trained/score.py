"""`mpsim score`: a line out for each pair in, in constant memory."""

import csv
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import csv_cell
from mpsim.pipeline.data.reading import STDIN, ReadOptions, stream_pairs

from .model import TrainedModel


def score_pairs(
    model: TrainedModel, pairs: Iterable[tuple[str, str]], out: TextIO, *, decide: bool, as_csv: bool
) -> None:
    """With `decide`, a binary model's 1 or 0 takes the place of its probability."""
    threshold = model.threshold
    if decide and threshold is None:
        raise UserError(f"{model.folder} gives graded scores, so it has no yes or no. Leave out --decide.")
    writer = csv.writer(out, lineterminator="\n")
    header = [["a", "b", "decision" if decide else "score"]] if as_csv else []
    for chunk, scores in model.score_in_chunks(pairs):
        values = (scores > threshold).astype(int).tolist() if decide and threshold is not None else scores.tolist()
        sides = [[csv_cell(" ".join(text.splitlines())) for text in side] for side in (chunk.a, chunk.b) if as_csv]
        writer.writerows([*header, *zip(*sides, values, strict=True)])
        header = []
        out.flush()


def pairs_named(arguments: Sequence[str], options: ReadOptions) -> Iterable[tuple[str, str]]:
    """The pairs that the command line stands for: those of a file or of standard input, or two sentences."""
    match arguments:
        case []:
            if not sys.stdin.isatty():
                return stream_pairs(STDIN, options)
        case [file]:
            if Path(file) == STDIN or os.path.exists(file):  # noqa: PTH110  (Path.exists raises on a long sentence)
                return stream_pairs(Path(file), options)
            raise UserError(f"{file}: no such file. Name a file of pairs, or two sentences.")
        case [a, b]:
            if not all(map(os.path.isfile, arguments)):
                return [(a, b)]
    raise UserError("Name one file, or two sentences in quotes, or pipe the pairs in.")
