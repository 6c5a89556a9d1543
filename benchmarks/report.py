"""Time `mpsim report` on the 200 trials of `tables`, and on more of them: python benchmarks/report.py

The larger studies repeat the committed records, with more seeds or more variants. The tasks are invented, with as many
test pairs as the real ones, so that the statistics are derived without any corpus. Exits non-zero if a limit is missed.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from os import environ
from pathlib import Path

import numpy as np
from records import children_seconds, clone_runs

from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task, save_splits
from mpsim.pipeline.report.exports import read_exports
from mpsim.pipeline.report.results import ReportedStudy
from mpsim.pipeline.report.trials import Row
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import Entry
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

STUDY = "tables"
COMMANDS = [["report"], ["report", "--from-exports"]]
LIMIT_SECONDS = 10
TIMES = 10
# How many copies there are of each seed, and of each variant.
SHAPES = {"as committed": (1, 1), f"{TIMES} times the seeds": (TIMES, 1), f"{TIMES} times the variants": (1, TIMES)}


def invent_task(name: str, record: Record) -> Task:
    """Random sentences, with labels that roughly agree with a record's predictions."""
    random, target = np.random.default_rng(0), record.trial.target
    scores = np.array(record.result.predictions["test"])
    gold = np.clip(random.normal(scores, (target.high - target.low) / 8), target.low, target.high)
    words = [
        tuple(f"w{word}" for word in random.integers(500, size=random.integers(4, 20))) for _ in range(2 * len(gold))
    ]
    sentences = [Sentence(" ".join(each), each) for each in words]
    pairs = Pairs(sentences[::2], sentences[1::2], gold.round() if target.kind == "binary" else gold)
    return Task(name, "invented", target, pairs, None, pairs, {})


def repeat(row: Row, record: Record, inputs: dict[str, str], seed_copy: int, variant_copy: int) -> tuple[Entry, Record]:
    """A record as that of another seed or variant, on the invented pairs."""
    changes = {"seed": row.seed + 100 * seed_copy, "settings": record.trial.settings | {"copy": variant_copy}}
    trial = record.trial.model_copy(update=changes | {"inputs": inputs})
    entry = Entry.of(trial, f"{row.variant}-{variant_copy}" if variant_copy else row.variant)
    return entry, record.model_copy(update={"trial": trial})


def make_workspace(folder: Path, study: ReportedStudy, seed_copies: int, variant_copies: int) -> int:
    """Fill a workspace with the study's tasks, store and manifest, and return the number of its trials."""
    workspace, trials = Workspace(folder), []
    for name, rows in study.tasks.items():
        task = invent_task(name, rows.records[0])
        save_splits(task, workspace.prepared / name)
        inputs = task.digests([], parse=False, with_test=True)
        trials += [
            repeat(row, record, inputs, seed_copy, variant_copy)
            for variant_copy in range(variant_copies)
            for row, record in zip(rows, rows.records, strict=True)
            for seed_copy in range(seed_copies)
        ]
    shutil.copy(PACKAGE_ROOT / "params.yaml", workspace.params)
    Tracker(workspace).record(trials[0][1], study=STUDY, variant=trials[0][0].variant)
    clone_runs(workspace, STUDY, trials[1:])
    manifest = study.manifest.model_copy(update={"entries": [entry for entry, _ in trials]})
    write_text(workspace.manifests / f"{STUDY}.json", manifest.model_dump_json())
    return len(trials)


def timed(arguments: list[str], folder: Path, what: str) -> float:
    """Run a command, print its times, and return its seconds of CPU."""
    started, used = time.monotonic(), children_seconds()
    done = subprocess.run([Path(sys.executable).with_name("mpsim"), *arguments], cwd=folder, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    clock, cpu = time.monotonic() - started, children_seconds() - used
    print(f"mpsim {' '.join(arguments)}, {what}: {clock:.1f} s ({cpu:.1f} s of CPU)", flush=True)
    return cpu


def main(scratch: Path) -> None:
    environ.pop("MLFLOW_TRACKING_URI", None)
    study, seconds = read_exports(PACKAGE_ROOT / "reports", []).studies[STUDY], []
    for name, copies in SHAPES.items():
        count = make_workspace(scratch / name, study, *copies)
        seconds.append([timed(command, scratch / name, f"{count:,} trials ({name})") for command in COMMANDS])
    shutil.copytree(PACKAGE_ROOT / "reports", scratch / "clone" / "reports")
    shutil.copy(PACKAGE_ROOT / "params.yaml", scratch / "clone")
    timed(["report", "--from-exports"], scratch / "clone", "all the committed studies")
    committed, *larger = np.array(seconds)
    if committed.max() > LIMIT_SECONDS or (larger > TIMES * committed).any():
        sys.exit(f"Missed a limit: {LIMIT_SECONDS} s for the committed trials, or linear growth.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
