import shutil
import signal
import time
from types import SimpleNamespace

import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors

from mpsim.pipeline.sweep.schedule import Failure, Schedule
from mpsim.pipeline.tracking import client
from mpsim.pipeline.tuning.learners import LEARNERS

SECONDS = {"cosine": 2, "aligner": 2, "mpcnn": 100, "twin_rnn": 100, "cross_encoder": 100, "bi_encoder": 100}


class Tuning:
    """Runs `mpsim tune` in this process, on a clock that each trial moves by its SECONDS."""

    def __init__(self, folder, vectors):
        self.folder, self.out, self.vectors = folder, folder / "model", vectors
        self.elapsed, self.ran, self.stop_after, self.failing = 0, [], None, None

    def pairs(self, name, count, seed=0, label=lambda same: same):
        return write_pairs(self.folder / name, [(a, b, label(same)) for a, b, same in overlapping(count, seed)])

    def __call__(self, file, minutes, *flags):
        self.elapsed, self.ran = 0, []
        vectors = f"embeddings.glove.path={self.vectors}"
        return run("tune", file, "--minutes", minutes, "--out", self.out, "--in-process", "--set", vectors, *flags)


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path.parent / "own-cache"))
    return write_vectors(tmp_path / "vectors.txt")


@pytest.fixture
def tune(tmp_path, monkeypatch, vectors, prepared_lab):
    tuning, start, complete = Tuning(tmp_path, vectors), time.time(), Schedule.complete

    def complete_on_the_clock(schedule, job, record):
        seconds = SECONDS.get(job.trial.system, 2)
        for _ in range(seconds):
            tuning.elapsed += 1
            if schedule.check_time():
                return
        tuning.ran.append(job)
        if job.trial.system == tuning.failing:
            schedule.fail(job, Failure("no luck"))
            return
        result = record.result.model_copy(update={"seconds": seconds})
        complete(schedule, job, record.model_copy(update={"result": result}))
        if len(tuning.ran) == tuning.stop_after:
            signal.raise_signal(signal.SIGINT)

    clock = SimpleNamespace(time=lambda: start + tuning.elapsed)
    for module in ("api.tuning", "sweep.estimate", "tuning.folder", "tuning.run"):
        monkeypatch.setattr(f"mpsim.pipeline.{module}.time", clock)
    aligner = next(each for each in LEARNERS if each.name == "aligner")
    monkeypatch.setitem(vars(aligner), "max_points", 3)  # its real 8 only take longer
    monkeypatch.setattr(Schedule, "complete", complete_on_the_clock)
    on_words = [each for each in LEARNERS if each.embeddings != "encoder"]
    monkeypatch.setattr("mpsim.pipeline.tuning.learners.LEARNERS", on_words)
    monkeypatch.setattr(client, "_create_database", lambda path: shutil.copy(prepared_lab.root / "mlflow.db", path))
    return tuning
