"""Time a sweep of 200 tiny trials: python benchmarks/sweep_overhead.py

One trial runs at a time, so all the time outside training is scheduling and recording, Ray's start included.
Exits non-zero if that is over a second a trial.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task, save_splits
from mpsim.pipeline.embeddings.settings import TABLES
from mpsim.pipeline.embeddings.table import EmbeddingTable, save_table
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.paths import Workspace

TRIALS = 200
LIMIT_SECONDS = 1.0


def prepare(workspace: Workspace) -> None:
    """A task of 16 random pairs, and a grid of one-step trials on it."""
    random = np.random.default_rng(0)
    words = [f"w{number}" for number in range(20)]
    sentences = [Sentence("", tuple(map(str, random.choice(words, 5)))) for _ in range(32)]
    pairs = Pairs(sentences[:16], sentences[16:], random.uniform(0, 5, 16))
    save_splits(
        Task("tiny", "random pairs", Target("graded", 0, 5), pairs, pairs, None, {}), workspace.prepared / "tiny"
    )
    table = EmbeddingTable({word: row for row, word in enumerate(words)}, random.normal(size=(20, 4)), "random vectors")
    for name in TABLES:
        save_table(table, workspace.embeddings / name / "tiny")
    params = {"tasks": {"tiny": {"folder": "unused", "train": "unused"}}, "train": {"epochs": 1}}
    workspace.params.write_text(json.dumps(params))
    grid = {"train.l2": [number / 1e6 for number in range(TRIALS)]}
    (workspace.root / "tiny.yaml").write_text(json.dumps({"grid": grid, "seeds": []}))


def time_sweep(workspace: Workspace) -> float:
    started = time.monotonic()
    command = [Path(sys.executable).with_name("mpsim"), "sweep", "tiny.yaml", "--jobs", "1"]
    subprocess.run(command, cwd=workspace.root, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def main() -> None:
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        prepare(workspace := Workspace(Path(folder)))
        first, second = time_sweep(workspace), time_sweep(workspace)
        records = Tracker(workspace).read()
    assert len(records) == TRIALS
    training = sum(record.result.seconds for record in records.values())
    overhead = (first - training) / TRIALS
    print(f"{TRIALS} trials: {first:.1f} s in all, of which {training:.1f} s training")
    print(f"Scheduling and recording: {overhead:.2f} s a trial (limit {LIMIT_SECONDS:g} s)")
    print(f"The same command again: {second:.1f} s")
    sys.exit(overhead > LIMIT_SECONDS)


if __name__ == "__main__":
    main()
