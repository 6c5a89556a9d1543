"""Time what a sweep costs besides training: python benchmarks/sweep_overhead.py

Each short command takes turns with its yardstick, and the figures are medians. Exits non-zero if a limit is missed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.environment import NO_TELEMETRY
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task, save_splits
from mpsim.pipeline.embeddings.settings import TABLES
from mpsim.pipeline.embeddings.table import EmbeddingTable, save_table
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.paths import Workspace

ROUNDS = 7
MANY_TRIALS = 200
SWEEP = [Path(sys.executable).with_name("mpsim"), "sweep"]
# The least that a user could write instead. It trains nothing, and does not import torch.
PLAIN_SCRIPT = """
import mlflow
import optuna

def objective(trial):
    with mlflow.start_run():
        rate = trial.suggest_float("rate", 0, 1)
        mlflow.log_param("rate", rate)
        mlflow.log_metric("score", rate)
    return rate

mlflow.set_tracking_uri("sqlite:///plain.db")
optuna.create_study().optimize(objective, n_trials=3)
"""


def make_workspace(folder: Path) -> Workspace:
    """A task of 16 random pairs, with a study of three trials of `cosine`, and one of many one-step trainings."""
    workspace, random = Workspace(folder), np.random.default_rng(0)
    words = [f"w{number}" for number in range(20)]
    sentences = [Sentence("", tuple(map(str, random.choice(words, 5)))) for _ in range(32)]
    pairs = Pairs(sentences[:16], sentences[16:], random.uniform(0, 5, 16))
    task = Task("tiny", "random pairs", Target("graded", 0, 5), pairs, pairs, None, {})
    save_splits(task, workspace.prepared / "tiny")
    table = EmbeddingTable({word: row for row, word in enumerate(words)}, random.normal(size=(20, 4)), "random vectors")
    for name in TABLES:
        save_table(table, workspace.embeddings / name / "tiny")
    files = {
        "params.yaml": {"tasks": {"tiny": {"folder": "unused", "train": "unused"}}, "train": {"epochs": 1}},
        "three.yaml": {"system": "cosine", "seeds": [1, 2, 3], "variants": {"full": {}}},
        "many.yaml": {"grid": {"train.l2": [number / 1e6 for number in range(MANY_TRIALS)]}, "seeds": []},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return workspace


def timed(command: list[str | Path], workspace: Workspace) -> float:
    started = time.monotonic()
    done = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.monotonic() - started


def short_commands(folder: Path) -> dict[str, float]:
    """The median seconds of each. Every round starts with no MLflow store."""
    commands = {
        "plain script": [sys.executable, "-c", PLAIN_SCRIPT],
        "three trials in process": [*SWEEP, "three.yaml", "--in-process"],
        "import torch": [sys.executable, "-c", "import torch"],
        "nothing to run": [*SWEEP, "three.yaml"],
    }
    seconds = defaultdict(list)
    for number in range(ROUNDS):
        workspace, other = make_workspace(folder / f"round-{number}"), make_workspace(folder / f"ray-{number}")
        for name, command in commands.items():
            seconds[name].append(timed(command, workspace))
        seconds["three trials with Ray"].append(timed([*SWEEP, "three.yaml"], other))
        assert len(Tracker(workspace).read()) == len(Tracker(other).read()) == 3
    return {name: statistics.median(each) for name, each in seconds.items()}


def seconds_a_trial(workspace: Workspace) -> float:
    """With one trial at a time, all the time outside training is scheduling and recording, Ray's start included."""
    seconds = timed([*SWEEP, "many.yaml", "--jobs", "1"], workspace)
    records = Tracker(workspace).read()
    assert len(records) == MANY_TRIALS
    return (seconds - sum(record.result.seconds for record in records.values())) / MANY_TRIALS


def main() -> None:
    os.environ.update(NO_TELEMETRY)
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        seconds = short_commands(Path(folder))
        overhead = seconds_a_trial(make_workspace(Path(folder, "many")))
    for name, median in seconds.items():
        print(f"{name}: {median:.2f} s")
    checks = [
        ("nothing to run / import torch", seconds["nothing to run"] / seconds["import torch"], 1.5),
        ("three trials in process / plain script", seconds["three trials in process"] / seconds["plain script"], 1),
        (f"seconds of overhead a trial, over {MANY_TRIALS} with Ray", overhead, 1),
    ]
    for name, figure, limit in checks:
        print(f"{name}: {figure:.2f} (limit {limit})")
    sys.exit(any(figure > limit for _, figure, limit in checks))


if __name__ == "__main__":
    main()
