"""Peak memory of `mpsim train` and `mpsim score` on large made-up files: python benchmarks/memory.py

Fails if training needs 3 GB, or if scoring all the pairs needs a tenth more than scoring the first quarter.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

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
LENGTH = 10  # words in a sentence
MOST_TRAINING_MB, MOST_GROWTH = 3000, 1.1


def write_pairs(path: Path, pairs: int, words: int) -> None:
    """Each pair is new, each of the words occurs, and the label grows with the words that a pair shares."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("sentence1\tsentence2\tscore\n")
        for number in range(pairs):
            label = random.integers(6)
            a, b = random.integers(words, size=(2, LENGTH))
            a[:2] = (2 * number + np.arange(2)) % words
            b[: 2 * label] = a[: 2 * label]
            print(*(" ".join(f"w{word}x" for word in side.tolist()) for side in (a, b)), label, sep="\t", file=file)


def measure(title: str, *arguments: object, lines: int | None = None) -> float:
    """Run mpsim, and return its peak resident memory in MB."""
    started = time.monotonic()
    command = [Path(sys.executable).with_name("mpsim"), *map(str, arguments), "--device=cpu", "--threads=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = sum(1 for _ in process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    if status or lines not in (None, printed):
        sys.exit(f"{title}: failed, after {printed:,} lines.")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    seconds = f"{time.monotonic() - started:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU)"
    print(f"{title}: {megabytes:,.0f} MB, {seconds}", flush=True)
    return megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=50_000, help="pairs to train on, with twice as many words")
    parser.add_argument("--score", type=int, default=1_000_000, help="pairs to score, with twice as many words")
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        file, model = Path(scratch, "pairs.tsv"), Path(scratch, "model")
        write_pairs(file, sizes.train, 2 * sizes.train)
        settings = [f"--set={key}={value}" for key, value in SMALL_MODEL.items()]
        training = measure(f"train {sizes.train:,} pairs", "train", file, "--out", model, *settings)
        scoring = []
        for pairs in (sizes.score // 4, sizes.score):
            write_pairs(file, pairs, 2 * sizes.score)
            scoring.append(measure(f"score {pairs:,} pairs", "score", model, file, lines=pairs))
    if training >= MOST_TRAINING_MB or scoring[1] > MOST_GROWTH * scoring[0]:
        sys.exit("Too much memory.")


if __name__ == "__main__":
    main()
