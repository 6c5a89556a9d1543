"""Sweeps whose trials run in the caller's own process."""

import os
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from lab import wait_until

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep import run_job
from mpsim.pipeline.sweep.driver import IncompleteStudy
from mpsim.pipeline.sweep.signals import Interrupted
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system

HIDE_THE_CURSOR = "\x1b[?25l"  # as progress bars do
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


@pytest.fixture
def terminal():
    """The user's end of a terminal, and the command's."""
    with ExitStack() as stack:
        yield [stack.enter_context(os.fdopen(end, "r+b", buffering=0)) for end in os.openpty()]


def test_a_debugger_has_the_terminal_to_itself_and_quitting_it_ends_the_sweep(lab, terminal):
    screen, line = terminal

    def read_until(text):
        shown = ""
        while text not in shown:
            assert select.select([screen], [], [], 120)[0], shown
            shown += screen.read(4096).decode()
        return shown

    command = ["mpsim", "sweep", study_whose_second_trial_runs(lab, "breakpoint()"), "--in-process"]
    environment = os.environ | {"MPSIM_IN_PROCESS": "0", "TERM": "xterm", "PYTHONBREAKPOINT": "pdb.set_trace"}
    sweep = subprocess.Popen(command, cwd=lab.root, env=environment, stdin=line, stdout=line, stderr=line)
    try:
        assert HIDE_THE_CURSOR not in read_until("(Pdb) ")
        screen.write(b"list\n")
        assert "if training.seed == 2:" in read_until("(Pdb) ")
        wait_until(lambda: psutil.Process(sweep.pid).status() == "sleeping", "the prompt to wait for a key")
        sweep.send_signal(signal.SIGINT)  # which only clears the line
        assert "KeyboardInterrupt" in read_until("(Pdb) ")
        screen.write(b"p training.seed, 'ray' in sys.modules\n")
        assert "(2, False)" in read_until("(Pdb) ")
        screen.write(b"quit\n")
        assert "Traceback" not in read_until("resumes")
        assert (sweep.wait(120), seeds_recorded(lab)) == (130, [1])
    finally:
        sweep.kill()


def test_a_study_that_needs_a_gpu_is_refused_without_one(lab, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.core.gpus.gpu_count", lambda: 0)
    with pytest.raises(UserError, match="no GPU"):
        lab.run(lab.study(variants={"full": {}}, resources={"gpus": 0.5}))


def modules_loaded(name, device, task, monkeypatch):
    loaded, spec = [], find_system(name)
    monkeypatch.setattr(run_job, "import_module", loaded.append)
    monkeypatch.setattr(run_job, "_import_all", run_job._import_all.__wrapped__)
    run_job.warm_up(spec, spec.build({}), task, Runtime(device))
    return loaded


@pytest.mark.parametrize(("device", "kernels"), [("cpu", "cpu"), ("cuda", "gpu")])
def test_only_the_kernels_of_a_trials_device_are_loaded(toy_task, monkeypatch, device, kernels):
    loaded = modules_loaded("mpcnn", device, toy_task(), monkeypatch)
    packages = {name.split(".")[3] for name in loaded if name.startswith("mpsim.model.mpcnn.")}
    assert packages & {"cpu", "gpu"} == {kernels}


def test_a_system_without_a_network_loads_no_torch(toy_task, monkeypatch):
    script = f"import sys, {', '.join(modules_loaded('cosine', 'cpu', toy_task(), monkeypatch))}\n"
    assert subprocess.check_output([sys.executable, "-c", script + "print('torch' in sys.modules)"]) == b"False\n"
