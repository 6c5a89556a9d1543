import shutil
import signal
import time
from types import SimpleNamespace

import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors

from mpsim.pipeline.sweep.signals import Interrupted
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.tracking import client
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.runtime import provenance

SECONDS = {"cosine": 2, "aligner": 2, "mpcnn": 100, "twin_rnn": 100, "cross_encoder": 100, "bi_encoder": 100}


class Tuning:
    """`mpsim tune` with real trials, one at a time in this process, on a clock that each moves by its SECONDS."""

    def __init__(self, folder, vectors):
        self.folder, self.out, self.vectors = folder, folder / "model", vectors
        self.elapsed, self.ran, self.stop_after = 0, [], None

    def pairs(self, name, count, seed=0, label=lambda same: same):
        return write_pairs(self.folder / name, [(a, b, label(same)) for a, b, same in overlapping(count, seed)])

    def __call__(self, file, minutes, *flags):
        self.elapsed, self.ran = 0, []
        vectors = f"embeddings.glove.path={self.vectors}"
        return run("tune", file, "--minutes", minutes, "--out", self.out, "--jobs", 1, "--set", vectors, *flags)

    def run_trials(self, schedule, *_):
        while schedule.has_next():
            if len(self.ran) == self.stop_after:
                raise Interrupted(signal.SIGINT)
            job, task = schedule.start_next(), schedule.plan.task
            system = job.system.build(job.trial.settings)
            result, calibrated = run_trial(system, job.trial, task, Runtime())
            for _ in range(seconds := SECONDS[job.trial.system]):
                self.elapsed += 1
                if schedule.check_time():
                    return
            if job.keeps_weights:
                (folder := schedule.plan.workspace.weights / job.id).mkdir(parents=True)
                calibrated.model.save(folder)
            result = result.model_copy(update={"seconds": seconds})
            schedule.complete(
                job, Record(trial=job.trial, result=result, provenance=provenance(system, task, Runtime()))
            )
            self.ran.append(job)


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path.parent / "own-cache"))
    return write_vectors(tmp_path / "vectors.txt")


@pytest.fixture
def tune(tmp_path, monkeypatch, vectors, prepared_lab):
    tuning, start = Tuning(tmp_path, vectors), time.time()
    clock = SimpleNamespace(time=lambda: start + tuning.elapsed)
    for module in ("cli.tune", "tuning.folder", "tuning.run"):
        monkeypatch.setattr(f"mpsim.pipeline.{module}.time", clock)
    monkeypatch.setattr("mpsim.pipeline.sweep.driver.Driver._run_on_ray", tuning.run_trials)
    monkeypatch.setattr("mpsim.pipeline.tuning.request.find_spec", lambda name: None)
    monkeypatch.setattr(client, "_create_database", lambda path: shutil.copy(prepared_lab.root / "mlflow.db", path))
    return tuning
