"""Sweeps as real processes on a real Ray, and what befalls them. Starting Ray is slow, so each test shows much."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import made_up
import pytest
import requests
from lab import Lab, wait_until

from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.tracking import Tracker, TrackingError
from mpsim.pipeline.tracking.ui import SERVER_ENVIRONMENT
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.workspace.paths import Workspace

pytestmark = pytest.mark.slow

JOBS = ("--jobs", "2")
TOO_LARGE = """
import torch
from mpsim.systems import NetworkSystem

class TooLarge(NetworkSystem):
    def network(self, dim, target, device):
        return torch.nn.Linear(dim, 10**13)
"""
ENDLESS = {"set": {"train.epochs": 10**6}}
NO_RAY = {"RAY_ADDRESS": "refused if Ray is needed"}
STOP_SECONDS = 30
PASSWORD = "a long test password"
AUTHENTICATION = """
[mlflow]
default_permission = READ
database_uri = sqlite:///users.db
admin_username = ann
auth_cache_ttl_seconds = 3600
"""
WITH_WEIGHTS_IN = """
import contextlib, pathlib
from mpsim.pipeline import cli
from mpsim.pipeline.sweep import disk

disk.replacing = lambda path: contextlib.nullcontext(pathlib.Path("{}"))
cli.main()
"""
# Kills the worker of the first trial to end, before Tune can hand it the next.
LOSING_AN_IDLE_WORKER = """
import os, signal
from mpsim.pipeline import cli
from mpsim.pipeline.sweep import driver

def patch_once_ray_is_up(live_nodes=driver.live_nodes):
    from mpsim.pipeline.sweep.ray import hooks, tuner

    def kill_after(stopper, tune_id, result, is_over=hooks.Stopper.__call__):
        if over := is_over(stopper, tune_id, result):
            os.kill(result["pid"], signal.SIGKILL)
            hooks.Stopper.__call__ = is_over
        return over

    hooks.Stopper.__call__, tuner._RETRIES = kill_after, 0
    return live_nodes()

driver.live_nodes = patch_once_ray_is_up
cli.main()
"""


def assert_one_ended_run_each(lab, uri=None, others=()):
    runs = [run for run in lab.runs(uri) if run not in others]
    assert [trial_id for trial_id, _ in runs] == sorted(entry.trial_id for entry in lab.manifest().entries)
    assert "RUNNING" not in dict(runs).values()


def assert_tune_saw_names(lab, sweep):
    winner = lab.records()[lab.manifest().entries[-1].trial_id]
    (file,) = lab.root.glob(f"tune/*/{winner.trial.id}_*/result.json")
    *epochs, last = map(json.loads, file.read_text().splitlines())
    assert [row["train_loss"] for row in epochs] == [epoch["train_loss"] for epoch in winner.result.curve]
    assert last["test_pearson"] == winner.result.metrics["test"]["pearson"]
    assert last["config"]["train.learning_rate"] == winner.trial.settings["train"]["learning_rate"]
    header = [line for line in sweep.log.splitlines() if "Trial name" in line][-1].split()
    assert {"mpcnn.max_window", "train_loss", "dev_pearson"} <= set(header)


def test_a_killed_grid_ends_with_the_results_of_an_unbroken_one(new_lab, mpsim):
    whole, lab = new_lab(), new_lab()
    keys = {"grid": {"mpcnn.max_window": [1, 2, 3], "train.learning_rate": [1e-3, 3e-3, 1e-2, 1e30]}}
    unbroken = whole.start(whole.study(**keys), *JOBS, "--verbose", ray=True, MPSIM_TUNE_LOGS="tune").finish()
    assert_tune_saw_names(whole, unbroken)

    killed = lab.start(study := lab.study(**keys), *JOBS, ray=True)
    killed.wait_for_trials(3)
    killed.kill()
    kept = lab.records()
    assert 3 <= len(kept) < 13
    preview = mpsim("sweep", study, "--dry-run", cwd=lab.root).stdout
    assert preview.count("  to run") == 12 - len(kept)
    assert "Disk: about" in preview

    resumed = lab.launch(
        sys.executable, "-c", LOSING_AN_IDLE_WORKER, "sweep", study, *JOBS, MPSIM_IN_PROCESS="0"
    ).finish()
    assert "Taking another" in resumed.log
    assert sorted([*kept, *resumed.ended]) == sorted(unbroken.ended)
    assert resumed.output == unbroken.output
    assert len({(each.workspace.manifests / "study.json").read_bytes() for each in (lab, whole)}) == 1
    assert_one_ended_run_each(lab)
    records, winner = lab.records(), lab.manifest().entries[-1]
    assert sum(record.result.outcome == "diverged" for record in records.values()) == 3
    assert [trial_id for trial_id, record in records.items() if "test" in record.result.metrics] == [winner.trial_id]
    assert [folder.name for folder in lab.workspace.weights.iterdir()] == [winner.trial_id]

    moved = Lab(lab.root.rename(lab.root.with_name("moved")))
    again = moved.start("study", **NO_RAY).finish()
    assert (again.ended, again.output) == ([], unbroken.output)
    assert "Every prediction is the same." in mpsim("rerun", winner.trial_id[:8], cwd=moved.root).stdout


@pytest.fixture
def server(tmp_path, lab, monkeypatch):
    """A real `mlflow server` with the users ann and bob, to stop and start. The environment is bob's."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    database = shutil.copy(lab.root / "mlflow.db", tmp_path / "server.db")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "bob")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    (configuration := tmp_path / "auth.ini").write_text(AUTHENTICATION)
    secrets = dict.fromkeys(["MLFLOW_FLASK_SERVER_SECRET_KEY", "MLFLOW_AUTH_ADMIN_PASSWORD"], PASSWORD)

    class Server:
        uri = f"http://127.0.0.1:{port}"

        def start(self):
            options = f"--app-name basic-auth --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri".split()
            command = [sys.executable, "-m", "mlflow", "server", *options, f"sqlite:///{database}"]
            environment = os.environ | SERVER_ENVIRONMENT | secrets | {"MLFLOW_AUTH_CONFIG_PATH": str(configuration)}
            self.process = subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)
            wait_until(self.answers, "the MLflow server")

        def answers(self):
            assert self.process.poll() is None
            with suppress(OSError), urllib.request.urlopen(f"{self.uri}/health", timeout=5):
                return True

        def stop(self):
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    (server := Server()).start()
    try:
        bob = {"username": "bob", "password": PASSWORD}
        requests.post(f"{server.uri}/api/2.0/mlflow/users/create", json=bob, auth=("ann", PASSWORD)).raise_for_status()
        yield server
    finally:
        server.stop()


def share_trials(server, folder, monkeypatch):
    """Bob uses a trial that ann recorded, and completes one that she pruned, though he may not touch her runs."""
    shared, pruned, finished = made_up.record(seed=1), made_up.record(seed=2, outcome="pruned"), made_up.record(seed=2)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.uri)
    for user, study, records in [("ann", "study", [shared, pruned]), ("bob", "other", [shared, finished] * 2)]:
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        for one in records:
            (tracker := Tracker(Workspace(folder / user))).record(one, study=study, variant="full")
        tracker.flush()
    assert tracker.read_study("other") == tracker.read() == {one.trial.id: one for one in (shared, finished)}

    monkeypatch.setenv("MPSIM_EXPERIMENT_PREFIX", "mpsim/")
    tracker.record(made_up.record(seed=3), study="study", variant="full")
    with pytest.raises(TrackingError, match=r"403.*export MPSIM_EXPERIMENT_PREFIX="):
        tracker.flush()
    monkeypatch.setenv("MPSIM_EXPERIMENT_PREFIX", "/Users/bob/")
    tracker.flush()
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "forgotten")
    with pytest.raises(TrackingError, match=r"401.*MLFLOW_TRACKING_PASSWORD"):
        tracker.read()


def test_a_second_users_search_outlives_its_driver_and_its_tracking_server(lab, server, tmp_path, monkeypatch):
    with monkeypatch.context() as patches:
        share_trials(server, tmp_path, patches)
    others = lab.runs(server.uri)
    assert len(others) == 5
    space = {"train.learning_rate": {"low": 1e-4, "high": 0.1, "log": True}, "mpcnn.max_window": [1, 2]}
    study = lab.study(search=space, budget={"trials": 16}, pruning={"factor": 2}, set={"train.epochs": 8})
    killed = lab.start(study, *JOBS, ray=True, MLFLOW_TRACKING_URI=server.uri)
    killed.wait_for_trials(3)
    killed.kill()

    resumed = lab.start(study, *JOBS, ray=True, MLFLOW_TRACKING_URI=server.uri)
    resumed.wait_for_trials(1)
    server.stop()
    outbox = lab.workspace.state / "outbox"
    resumed.wait_until(lambda: len(list(outbox.glob("*.json"))) >= 2, "records to wait on disk")
    resumed.process.send_signal(signal.SIGSTOP)  # a server starts more slowly than these trials end
    server.start()
    resumed.process.send_signal(signal.SIGCONT)
    resumed.finish()

    assert not set(killed.ended) & set(resumed.ended)
    assert [entry.final for entry in lab.manifest().entries] == [False] * 16 + [True]
    assert_one_ended_run_each(lab, server.uri, others)
    assert {status for _, status in set(lab.runs(server.uri)) - set(others)} == {"FINISHED", "KILLED"}
    assert not list(outbox.iterdir())
    assert lab.runs() == []


def test_signals_stop_a_sweep_at_once_and_a_second_driver_is_refused(lab, mpsim):
    study = lab.study(variants={"full": {}, "endless": ENDLESS})
    first = lab.start(study, *JOBS, ray=True)
    first.wait_for_trials(1)
    for command in (["sweep", study], ["clean"]):
        refusal = mpsim(*command, cwd=lab.root, fails=True).stderr
        assert "already running" in refusal
        assert f"process {first.process.pid}" in refusal
    status = mpsim("status", "study", cwd=lab.root).stdout
    assert "study: 1 finished, 1 to run" in status
    assert "Running now: mpsim sweep" in status
    (endless,) = (job.id for job in Plan(lab.workspace, study).variant_jobs() if job.variant == "endless")
    first.wait_until(lambda: lab.losses(endless, "RUNNING"), "a curve in MLflow")
    first.process.terminate()
    first.finish(143, STOP_SECONDS)
    runs = lab.runs()
    assert runs == sorted([(first.ended[0], "FINISHED"), (endless, "KILLED")])

    second = lab.start(study, *JOBS, ray=True)
    second.wait_until(second.workers, "a worker")
    os.killpg(second.process.pid, signal.SIGINT)  # as a terminal sends it
    second.finish(130, STOP_SECONDS)
    assert "the same command resumes" in second.log
    assert lab.runs() == runs
    assert not lab.workspace.manifests.exists()


def test_bad_final_runs_fail_the_command_and_spare_the_others(lab):
    (lab.root / "too_large.py").write_text(TOO_LARGE)
    variants = {
        "full": {},
        "diverges": {"set": {"train.learning_rate": 1e30}},
        "too-large": {"system": "too_large.py"},
        "endless": ENDLESS,
    }
    sweep = lab.start(lab.study(variants=variants), *JOBS, ray=True)
    sweep.wait_for_trials(3)

    def kill_workers_until_it_gives_up():
        for worker in sweep.workers():
            worker.kill()
        return len(sweep.ended) == 4

    sweep.wait_until(kill_workers_until_it_gives_up, "the retries to run out")
    sweep.finish(1)
    assert sweep.log.count("Trying again") == 3
    for problem in ("ended diverged", "ended out of memory", "its worker was lost 4 times"):
        assert problem in sweep.log
    outcomes = sorted(record.result.outcome for record in lab.records().values())
    assert outcomes == ["diverged", "finished", "out_of_memory", "out_of_memory"]
    assert len(lab.manifest().entries) == 4
    assert_one_ended_run_each(lab)


def leave_checkpoint(plan, job, path, monkeypatch):
    """The checkpoint of a trial cut off after two epochs, marked by a training loss of -1."""
    import torch

    def cut_off(epoch):
        if epoch["epoch"] == 2:
            raise InterruptedError

    monkeypatch.setattr("mpsim.model.training.checkpoint.INTERVAL_SECONDS", 0)
    with pytest.raises(InterruptedError):
        run_trial(
            job.system.build(job.trial.settings), job.trial, plan.task, Runtime(checkpoint=path, on_epoch=cut_off)
        )
    saved = torch.load(path)
    saved["curve"][0]["train_loss"] = -1.0
    torch.save(saved, path)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_trial_resumes_from_its_checkpoint_and_a_full_disk_loses_no_result(lab, mpsim, monkeypatch):
    study = lab.study(variants={"full": {}, "small": {"set": {"mpcnn.hidden_units": 2}}})
    full, small = (plan := Plan(lab.workspace, study)).variant_jobs()
    leave_checkpoint(plan, full, checkpoint := lab.workspace.state / "checkpoints" / full.id, monkeypatch)
    (partial := lab.workspace.weights / f".{full.id}.partial").mkdir(parents=True)
    (partial / "weights.safetensors").symlink_to("/dev/full")

    stopped = lab.launch(sys.executable, "-c", WITH_WEIGHTS_IN.format(partial), "sweep", study, "--jobs", "1").finish(1)
    assert "The disk is full" in stopped.log
    (record,) = lab.records().values()
    assert record.result.curve[0]["train_loss"] == -1
    assert (
        record.result.predictions
        == run_trial(full.system.build(full.trial.settings), full.trial, plan.task, Runtime())[0].predictions
    )

    (lab.workspace.weights / ("0" * 16)).mkdir()
    (waiting := lab.workspace.state / "outbox" / "note").touch()
    assert "Freed" in mpsim("clean", cwd=lab.root).stdout
    assert (checkpoint.exists(), waiting.exists(), len(list(lab.workspace.weights.iterdir()))) == (False, True, 1)
    leave_checkpoint(plan, small, checkpoint := checkpoint.with_name(small.id), monkeypatch)
    content = bytearray(checkpoint.read_bytes())
    content[len(content) // 2] ^= 1
    checkpoint.write_bytes(content)
    again = lab.start(study).finish()
    assert again.ended == [small.id]
    assert f"{small.id} is damaged" in again.log
    assert lab.records()[small.id].result.curve[0]["train_loss"] > 0
