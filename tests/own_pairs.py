"""Files of pairs as a user might bring them, and the commands run in this process, which saves the imports."""

import csv
import io
from contextlib import chdir, redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np

from mpsim.pipeline.cli import app

WORDS = [f"w{first}{second}" for first in "abcdef" for second in "klmnopqrst"]
UNSEEN = ["cat", "kitten", "tractor"]  # they have vectors, and are in no pair
TINY = [
    *("--set", "mpcnn.max_window=2"),
    *("--set", "mpcnn.per_dimension_filters=2"),
    *("--set", "mpcnn.hidden_units=16"),
    *("--set", "train.learning_rate=0.01"),
    *("--threads", "1"),
]


class Output(NamedTuple):
    out: str
    err: str


def run(*arguments, cwd="."):
    """A user's mistake comes out as the UserError that `main` would print."""
    with chdir(cwd), redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        app([*map(str, arguments)], standalone_mode=False)
    return Output(out.getvalue(), err.getvalue())


def train(file, out, *arguments, vectors):
    return run("train", file, "--out", out, *TINY, "--set", f"embeddings.glove.path={vectors}", *arguments)


def overlapping(count, seed, shares=None):
    """Pairs of five words, and how many of those are the same in both, which is 0 to 5 with these odds."""
    random = np.random.default_rng(seed)
    shared = random.choice(6, count, p=shares)
    a = random.choice(WORDS, (count, 5))
    b = np.where(np.arange(5) < shared[:, None], a, random.choice(WORDS, (count, 5)))
    return [(" ".join(first), " ".join(second), int(same)) for first, second, same in zip(a, b, shared, strict=True)]


def directed(count, seed):
    """Pairs whose class says which sentence, if any, has the first of the WORDS."""
    random, rows = np.random.default_rng(seed), []
    for label in random.choice(["first", "second", "neither"], count).tolist():
        a, b = ([*random.choice(WORDS[1:], 2), WORDS[0 if label == side else 1]] for side in ("first", "second"))
        rows.append((" ".join(a), " ".join(b), label))
    return rows


def questions(count, seed):
    """Groups of five answers, as (group, question, answer, label). The first, the right one, is like its question."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        question, *answers = random.choice(WORDS, (6, 5)).tolist()
        answers[0][:4] = question[:4]
        rows += [(f"q{seed}-{number}", " ".join(question), " ".join(each), int(each is answers[0])) for each in answers]
    return rows


def write_pairs(path, rows, header=("sentence1", "sentence2", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_vectors(path, seed=0):
    """A GloVe file in which the kitten has the cat's vector."""
    vectors = dict(zip(WORDS + UNSEEN, np.random.default_rng(seed).uniform(-0.6, 0.6, (63, 12)), strict=True))
    vectors["kitten"] = vectors["cat"]
    path.write_text("".join(f"{word} {' '.join(f'{x:.4f}' for x in row)}\n" for word, row in vectors.items()))
    return path
