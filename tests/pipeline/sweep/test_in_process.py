"""Sweeps whose trials run in the caller's own process."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep import run_job
from mpsim.pipeline.sweep.driver import IncompleteStudy
from mpsim.pipeline.sweep.signals import Interrupted
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system

SYSTEM = """
import contextlib, os, signal, sys
import numpy as np
from mpsim.systems import System

class Lengths:
    def predict(self, pairs, tables):
        return np.array([float(len(a.text) % 5) for a in pairs.a])

    def save(self, folder):
        (folder / "model.json").write_text("[]")

class Mine(System):
    def fit(self, training, runtime):
        if training.seed == 2:
            {}
        return Lengths()

    def load(self, folder, target, runtime):
        return Lengths()
"""


def study_whose_second_trial_runs(lab, statement):
    (lab.root / "mine.py").write_text(SYSTEM.format(statement))
    return lab.study(variants={"full": {"system": "mine.py"}}, seeds=[1, 2, 3])


def seeds_recorded(lab):
    return sorted(record.trial.seed for record in lab.records().values())


def test_a_search_is_pruned_and_keeps_its_winners_weights(lab):
    space = {"train.learning_rate": {"low": 1e-4, "high": 0.1, "log": True}}
    schedule = lab.run(lab.study(search=space, budget={"trials": 8}, pruning={"factor": 2}))
    epochs = {outcome: set() for outcome in ("finished", "pruned")}
    for record in schedule.records.values():
        epochs[record.result.outcome].add(len(record.result.curve))
    assert epochs["finished"] == {4}
    assert 0 < max(epochs["pruned"]) < 4
    assert [folder.name for folder in lab.workspace.weights.iterdir()] == [lab.manifest().entries[-1].trial_id]


@pytest.mark.parametrize("statement", ["raise ValueError('mine')", "sys.exit(0)"])
def test_a_failed_trial_spares_the_others(lab, statement):
    with pytest.raises(IncompleteStudy, match=r"seed 2 \(\w+\) failed"):
        lab.run(study_whose_second_trial_runs(lab, statement))
    assert seeds_recorded(lab) == [1, 3]


@pytest.mark.parametrize(
    ("statement", "number"),
    [
        ("signal.raise_signal(signal.SIGINT)", signal.SIGINT),
        ("signal.raise_signal(signal.SIGTERM)", signal.SIGTERM),
        ("with contextlib.suppress(KeyboardInterrupt): signal.raise_signal(signal.SIGINT)", signal.SIGINT),
    ],
)
def test_a_signal_keeps_the_finished_trials_alone(lab, statement, number):
    with pytest.raises(Interrupted) as raised:
        lab.run(study_whose_second_trial_runs(lab, statement))
    assert (raised.value.number, seeds_recorded(lab)) == (number, [1])


@pytest.mark.parametrize("in_a_thread", [False, True])
def test_the_callers_process_is_left_as_it_was(lab, in_a_thread):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return dict(os.environ), handlers, Path.cwd(), threading.enumerate(), sys.stdin, sys.stdout

    study, before = study_whose_second_trial_runs(lab, "os.chdir('/')"), state()
    if in_a_thread:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(lab.run, study).result()
    else:
        lab.run(study)
    assert state() == before
    assert seeds_recorded(lab) == [1, 2, 3]


def test_a_breakpoint_shows_the_users_source_and_quitting_ends_the_sweep(lab):
    study = study_whose_second_trial_runs(lab, "breakpoint()")
    commands = "list\np 'seed', training.seed\np 'ray' in sys.modules\nquit\n"
    done = subprocess.run(
        ["mpsim", "sweep", study, "--in-process"], cwd=lab.root, input=commands, capture_output=True, text=True
    )
    for shown in ("if training.seed == 2:", "('seed', 2)", "(Pdb) False"):
        assert shown in done.stdout
    assert (done.returncode, "Traceback" in done.stderr, seeds_recorded(lab)) == (130, False, [1])


def test_a_study_that_needs_a_gpu_is_refused_without_one(lab, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.core.gpus.gpu_count", lambda: 0)
    with pytest.raises(UserError, match="no GPU"):
        lab.run(lab.study(variants={"full": {}}, resources={"gpus": 0.5}))


@pytest.mark.parametrize(("device", "kernels"), [("cpu", "cpu"), ("cuda", "gpu")])
def test_only_the_kernels_of_a_trials_device_are_loaded(toy_task, monkeypatch, device, kernels):
    loaded, spec = [], find_system("mpcnn")
    monkeypatch.setattr(run_job, "import_module", loaded.append)
    run_job.warm_up(spec, spec.build({}), toy_task(), Runtime(device))
    packages = {name.split(".")[3] for name in loaded if name.startswith("mpsim.model.mpcnn.")}
    assert packages & {"cpu", "gpu"} == {kernels}
