"""Time recording a trial, and `mpsim report` on stores of up to 5,000 runs: python benchmarks/records.py

The records have a real search's shape and invented scores. Exits non-zero if a limit is missed.
"""

import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from os import environ
from pathlib import Path

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.tracking import Tracker, layout
from mpsim.pipeline.tracking.exported import read_records
from mpsim.pipeline.trial.manifest import Entry, Manifest, Range
from mpsim.pipeline.trial.record import Provenance, Record
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.runtime import versions
from mpsim.pipeline.trial.trial import Trial
from mpsim.pipeline.workspace.params import Params
from mpsim.pipeline.workspace.paths import Workspace

SIZES = (100, 2500, 5000)  # far apart, so that the differences between their times outweigh the noise
RECORDED = 50
STUDY = "search"
SPACE = {"train.learning_rate": Range(low=1e-4, high=1e-2), "train.l2": Range(low=1e-5, high=1e-3)}


def invent(chance: random.Random) -> tuple[Entry, Record]:
    """A trial with every setting of MP-CNN, six epochs and 500 predictions, as on SICK's dev pairs."""
    point = {key: chance.uniform(span.low, span.high) for key, span in SPACE.items()}
    settings = Params().settings(find_system("mpcnn"), "sick", point)
    identity = {"system": "mpcnn", "task": "sick", "seed": 1, "fold": None, "final": False, "code": "0"}
    trial = Trial(**identity, target=Target("graded", 1, 5), settings=settings, inputs={"train": "0", "dev": "0"})
    metrics = ("pearson", "spearman", "mse")
    curve_keys = ("train_loss", *(f"dev_{metric}" for metric in metrics))
    result = TrialResult(
        outcome="finished",
        curve=[{"epoch": epoch} | {key: chance.random() for key in curve_keys} for epoch in range(1, 7)],
        metrics={"dev": {metric: chance.random() for metric in metrics}},
        predictions={"dev": [round(chance.uniform(1, 5), 6) for _ in range(500)]},
        seconds=chance.uniform(20, 90),
    )
    provenance = Provenance(sources={"corpus": "invented"}, commit=None, versions=versions(), device="cpu")
    entry = Entry.of(trial, STUDY, point)
    return entry, Record(trial=trial, result=result, provenance=provenance)


def clone_runs(workspace: Workspace, study: str, trials: list[tuple[Entry, Record]]) -> None:
    """Add a run for each trial by copying the first run's rows, which is far quicker than recording it."""
    with closing(sqlite3.connect(workspace.root / "mlflow.db")) as database, database:
        (model,) = database.execute("SELECT run_uuid FROM runs LIMIT 1").fetchone()
        database.execute("CREATE TEMP TABLE fresh (id)")
        database.executemany("INSERT INTO fresh VALUES (?)", [(entry.trial_id,) for entry, _ in trials])
        own_values = {
            "run_uuid": "fresh.id",
            "artifact_uri": "replace(artifact_uri, run_uuid, fresh.id)",
            "value": f"iif(key = '{layout.TRIAL_TAG}', fresh.id, value)",
        }
        for table in ("runs", "params", "tags", "metrics", "latest_metrics"):
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(own_values.get(column, column) for column in columns)
            database.execute(f"INSERT INTO {table} SELECT {values} FROM fresh, {table} WHERE run_uuid = ?", [model])
    for entry, record in trials:
        folder = workspace.root / "mlartifacts" / study / entry.trial_id / "artifacts"
        write_text(folder / layout.RECORD_FILE, record.model_dump_json())


def time_report(workspace: Workspace, trials: list[tuple[Entry, Record]]) -> tuple[float, float]:
    """The whole command's seconds on the clock and on the CPU."""
    entries = [entry for entry, _ in trials]
    manifest = Manifest(study=STUDY, kind="search", objective="pearson", space=SPACE, entries=entries, results="0")
    write_text(workspace.manifests / f"{STUDY}.json", manifest.model_dump_json())
    started, used = time.monotonic(), children_seconds()
    command = [Path(sys.executable).with_name("mpsim"), "report"]
    subprocess.run(command, cwd=workspace.root, check=True, stdout=subprocess.DEVNULL)
    times = time.monotonic() - started, children_seconds() - used
    if read_records(workspace.reports) != {entry.trial_id: record for entry, record in trials}:
        sys.exit("The exports differ from the records.")
    return times


def children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(workspace: Workspace) -> None:
    environ.pop("MLFLOW_TRACKING_URI", None)
    write_text(workspace.params, "format: 1\n")
    chance, tracker = random.Random(0), Tracker(workspace)
    trials = [invent(chance) for _ in range(SIZES[-1])]
    costs = []
    for _, record in trials[:RECORDED]:
        started = time.monotonic()
        tracker.record(record, study=STUDY, variant=STUDY)
        costs.append(time.monotonic() - started)
    tracker.flush(seconds=0)
    each = sum(costs[1:]) / len(costs[1:])
    print(f"First record, which imports MLflow and creates the store: {costs[0]:.1f} s. Each later one: {each:.3f} s.")

    clock, cpu = {}, {}
    for stored, size in zip((RECORDED, *SIZES), SIZES, strict=False):
        clone_runs(workspace, STUDY, trials[stored:size])
        clock[size], cpu[size] = time_report(workspace, trials[:size])
        print(f"mpsim report, {size:,} runs: {clock[size]:.1f} s ({cpu[size]:.1f} s of CPU)", flush=True)
    small, medium, large = SIZES
    early, late = ((cpu[more] - cpu[fewer]) / (more - fewer) for fewer, more in [(small, medium), (medium, large)])
    print(f"CPU for each further run: {1000 * early:.1f} ms up to {medium:,}, {1000 * late:.1f} ms beyond.")
    # Quadratic time would triple the cost of a further run.
    if each > 1 or clock[large] > 60 or late > 1.6 * early:
        sys.exit("Missed a limit: 1 s a record, 60 s a report, or linear growth.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Workspace(Path(scratch)))
