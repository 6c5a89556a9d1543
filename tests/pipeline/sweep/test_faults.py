"""What befalls a sweep. Starting Ray is slow, so few tests do, and each of those shows much."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import nullcontext, suppress
from pathlib import Path

import made_up
import pytest
import requests
from lab import wait_until
from own_pairs import run

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep.driver import IncompleteStudy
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
STOP_SECONDS = 30
PASSWORD = "a long test password"
AUTHENTICATION = """
[mlflow]
default_permission = READ
database_uri = sqlite:///users.db
admin_username = ann
auth_cache_ttl_seconds = 3600
"""
# Kills the worker of the first trial to end, before Tune can hand it the next.
LOSING_AN_IDLE_WORKER = """
import os, signal
from mpsim.pipeline import cli
from mpsim.pipeline.sweep import disk

def patch_before_the_trials(*arguments):  # not sooner: Ray must be imported in the sweep's environment
    from mpsim.pipeline.sweep.ray import runner

    def kill_after(self, tune_id, result, is_over=runner.TuneRunner.on_result):
        if over := is_over(self, tune_id, result):
            os.kill(result["pid"], signal.SIGKILL)
            runner.TuneRunner.on_result = is_over
        return over

    runner.TuneRunner.on_result, runner._RETRIES = kill_after, 0

disk.check_room = patch_before_the_trials
cli.main()
"""


def assert_one_ended_run_each(lab, uri=None, others=()):
    runs = [each for each in lab.runs(uri) if each not in others]
    assert [trial_id for trial_id, _ in runs] == sorted(entry.trial_id for entry in lab.manifest().entries)
    assert "RUNNING" not in dict(runs).values()


def untimed(records):
    timings = {"result": {"seconds": True, "cost": {"train_seconds", "scored_pairs_per_second"}}}
    return {trial_id: record.model_dump(exclude=timings) for trial_id, record in records.items()}


def assert_tune_saw_names(lab, sweep):
    winner = lab.records()[lab.manifest().entries[-1].trial_id]
    (file,) = lab.root.glob(f"tune/*/{winner.trial.id}_*/result.json")
    *epochs, last = map(json.loads, file.read_text().splitlines())
    assert [row["train_loss"] for row in epochs] == [epoch["train_loss"] for epoch in winner.result.curve]
    assert last["test_pearson"] == winner.result.metrics["test"]["pearson"]
    assert last["config"]["train.learning_rate"] == winner.trial.settings["train"]["learning_rate"]
    header = [line for line in sweep.log.splitlines() if "Trial name" in line][-1].split()
    assert {"mpcnn.max_window", "train_loss", "dev_pearson"} <= set(header)


def test_a_killed_grid_on_ray_ends_with_the_results_of_an_unbroken_one_in_process(new_lab, monkeypatch):
    whole, lab = new_lab(), new_lab()
    keys = {"grid": {"mpcnn.max_window": [1, 2, 3], "train.learning_rate": [1e-3, 3e-3, 1e-2, 1e30]}}
    unbroken = whole.run(whole.study(**keys))

    killed = lab.start(study := lab.study(**keys), *JOBS, ray=True)
    killed.wait_for_trials(3)
    killed.kill()
    kept = lab.records()
    assert 3 <= len(kept) < 13

    command = sys.executable, "-c", LOSING_AN_IDLE_WORKER, "sweep", study, *JOBS, "--verbose"
    resumed = lab.launch(*command, MPSIM_IN_PROCESS="0", MPSIM_TUNE_LOGS="tune").finish()
    assert "Taking another" in resumed.log
    assert_tune_saw_names(lab, resumed)
    assert sorted([*kept, *resumed.ended]) == sorted(unbroken.records)
    assert untimed(lab.records()) == untimed(unbroken.records)
    assert len({(each.workspace.manifests / "study.json").read_bytes() for each in (lab, whole)}) == 1
    assert_one_ended_run_each(lab)
    records, winner = lab.records(), lab.manifest().entries[-1]
    assert sum(record.result.outcome == "diverged" for record in records.values()) == 3
    assert [trial_id for trial_id, record in records.items() if "test" in record.result.metrics] == [winner.trial_id]
    assert [folder.name for folder in lab.workspace.weights.iterdir()] == [winner.trial_id]
    on_ray, in_process = ({f.name: f.read_bytes() for f in each.workspace.weights.glob("*/*")} for each in (lab, whole))
    assert on_ray == in_process

    results, moved = resumed.output, lab.root.rename(lab.root.with_name("moved"))
    monkeypatch.setenv("RAY_ADDRESS", "refused if Ray is needed")
    monkeypatch.delenv("MPSIM_IN_PROCESS")
    again = run("sweep", "study", cwd=moved)
    assert "study: 10 finished, 3 diverged, 0 to run" in again.err
    assert again.out == results
    assert "Every prediction is the same." in run("rerun", winner.trial_id[:8], cwd=moved).out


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
    killed = lab.start(study, MLFLOW_TRACKING_URI=server.uri)
    killed.wait_for_trials(3)
    killed.kill()

    resumed = lab.start(study, MLFLOW_TRACKING_URI=server.uri)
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


def test_signals_stop_a_sweep_at_once_and_a_second_driver_is_refused(lab):
    study = lab.study(variants={"full": {}, "endless": ENDLESS})
    first = lab.start(study, *JOBS, ray=True)
    first.wait_for_trials(1)
    for command in (["sweep", study], ["clean"]):
        with pytest.raises(UserError, match="already running") as refusal:
            run(*command, cwd=lab.root)
        assert f"process {first.process.pid}" in str(refusal.value)
    status = run("status", "study", cwd=lab.root).out
    assert "study: 1 finished, 1 to run" in status
    assert "Running now: mpsim sweep" in status
    (endless,) = (job.id for job in Plan(lab.workspace, study).variant_jobs() if job.variant == "endless")
    first.wait_until(lambda: lab.losses(endless, "RUNNING"), "a curve in MLflow")
    os.killpg(first.process.pid, signal.SIGINT)  # as a terminal sends it
    first.finish(130, STOP_SECONDS)
    assert "the same command resumes" in first.log
    runs = lab.runs()
    assert runs == sorted([(first.ended[0], "FINISHED"), (endless, "KILLED")])

    second = lab.start(study, ray=True)
    second.wait_until(lambda: len(second.processes()) > 1, "Ray to begin starting")
    second.process.terminate()
    second.finish(143, STOP_SECONDS)
    assert lab.runs() == runs
    assert not lab.workspace.manifests.exists()


def test_bad_final_runs_fail_the_command_and_spare_the_others(lab):
    (lab.root / "too_large.py").write_text(TOO_LARGE)
    variants = {"full": {}, "diverges": {"set": {"train.learning_rate": 1e30}}, "too-large": {"system": "too_large.py"}}
    with pytest.raises(IncompleteStudy) as raised:
        lab.run(lab.study(variants=variants))
    for problem in ("ended diverged", "ended out of memory"):
        assert problem in str(raised.value)
    assert sorted(record.result.outcome for record in lab.records().values()) == [
        "diverged",
        "finished",
        "out_of_memory",
    ]
    assert len(lab.manifest().entries) == 3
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
def test_a_trial_resumes_from_its_checkpoint_and_a_full_disk_loses_no_result(lab, monkeypatch, capsys):
    study = lab.study(variants={"full": {}, "small": {"set": {"mpcnn.hidden_units": 2}}})
    full, small = (plan := Plan(lab.workspace, study)).variant_jobs()
    leave_checkpoint(plan, full, checkpoint := lab.workspace.state / "checkpoints" / full.id, monkeypatch)
    (partial := lab.workspace.weights / f".{full.id}.partial").mkdir(parents=True)
    (partial / "weights.safetensors").symlink_to("/dev/full")

    with monkeypatch.context() as patches:
        patches.setattr("mpsim.pipeline.sweep.disk.replacing", lambda path: nullcontext(partial))
        with pytest.raises(UserError, match="The disk is full"):
            lab.run(study)
    (record,) = lab.records().values()
    assert record.result.curve[0]["train_loss"] == -1
    assert (
        record.result.predictions
        == run_trial(full.system.build(full.trial.settings), full.trial, plan.task, Runtime())[0].predictions
    )

    (lab.workspace.weights / ("0" * 16)).mkdir()
    (waiting := lab.workspace.state / "outbox" / "note").touch()
    assert "Freed" in run("clean", cwd=lab.root).out
    assert (checkpoint.exists(), waiting.exists(), len(list(lab.workspace.weights.iterdir()))) == (False, True, 1)
    leave_checkpoint(plan, small, checkpoint := checkpoint.with_name(small.id), monkeypatch)
    content = bytearray(checkpoint.read_bytes())
    content[len(content) // 2] ^= 1
    checkpoint.write_bytes(content)
    assert lab.run(study).records[full.id] == record
    assert f"{small.id} is damaged" in capsys.readouterr().err
    assert lab.records()[small.id].result.curve[0]["train_loss"] > 0
