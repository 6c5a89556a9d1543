"""Peak memory of `mpsim train` and `mpsim score` on large made-up files: python benchmarks/memory.py

Fails if training needs 3 GB, or if scoring needs a tenth more for the whole file than for its first half.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

SMALL_MODEL = {
    "mpcnn.inputs": "[learned]",
    "embeddings.learned.dim": 32,
    "embeddings.learned.epochs": 1,
    "mpcnn.update_embeddings": "true",
    "mpcnn.max_window": 2,
    "mpcnn.per_dimension_filters": 2,
    "mpcnn.hidden_units": 32,
    "train.epochs": 1,
}
COMMON_WORDS = np.array([f"common{number}x" for number in range(1000)])
LENGTH = 7  # common words in a sentence
MOST_TRAINING_MB, MOST_GROWTH = 3000, 1.1
LINES_PER_SAMPLE = 1000


class Usage(NamedTuple):
    peak_mb: float
    cpu_seconds: float
    samples_mb: list[float]  # resident memory as the output goes by


def write_pairs(path: Path, pairs: int, new_words: int) -> None:
    """Each pair brings `new_words` that no other has. Its label counts the words that its sentences share."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("sentence1\tsentence2\tscore\n")
        for number in range(pairs):
            label = number % 6
            a, b = COMMON_WORDS[random.integers(len(COMMON_WORDS), size=(2, LENGTH))].tolist()
            new = [f"rare{number}x{each}" for each in range(new_words)]
            file.write(f"{' '.join(a + new)}\t{' '.join(a[:label] + b[label:])}\t{label}\n")


def measure(*arguments: object, lines: int | None = None) -> Usage:
    command = [Path(sys.executable).with_name("mpsim"), *map(str, arguments), "--device=cpu", "--threads=1"]
    printed, samples = 0, []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for printed, _ in enumerate(process.stdout or (), 1):
            if printed % LINES_PER_SAMPLE == 0:
                samples.append(psutil.Process(process.pid).memory_info().rss / 1e6)
        _, status, usage = os.wait4(process.pid, 0)
    if status or lines not in (None, printed):
        sys.exit(f"mpsim {arguments[0]} failed, after {printed:,} lines.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(peak_bytes / 1e6, usage.ru_utime + usage.ru_stime, samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=50_000, help="pairs to train on, each with two new words")
    parser.add_argument("--score", type=int, default=1_000_000, help="pairs to score, each with one new word")
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        file, model = Path(scratch, "pairs.tsv"), Path(scratch, "model")
        write_pairs(file, sizes.train, new_words=2)
        training = measure("train", file, "--out", model, *(f"--set={key}={to}" for key, to in SMALL_MODEL.items()))
        print(f"train {sizes.train:,} pairs: {training.peak_mb:,.0f} MB, {training.cpu_seconds:.0f} s of CPU")
        write_pairs(file, sizes.score, new_words=1)
        scoring = measure("score", model, file, lines=sizes.score)
    first_half = max(scoring.samples_mb[: len(scoring.samples_mb) // 2])
    print(f"score {sizes.score:,} pairs: {scoring.peak_mb:,.0f} MB, {scoring.cpu_seconds:.0f} s of CPU")
    print(f"  the first half of them: {first_half:,.0f} MB")
    if training.peak_mb >= MOST_TRAINING_MB or scoring.peak_mb > MOST_GROWTH * first_half:
        sys.exit("Too much memory.")


if __name__ == "__main__":
    main()
