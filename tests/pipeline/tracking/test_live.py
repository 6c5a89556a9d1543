"""Running trials in MLflow, without Ray. The fault tests show them in real sweeps."""

import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from lab import wait_until
from made_up import record

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.live import LiveRuns, closing_command
from mpsim.pipeline.tracking.ui import ui_address
from mpsim.pipeline.workspace.paths import Workspace

DYING_DRIVER = """
import os, sys
from mpsim.pipeline.sweep.ray import reaper

with reaper.watching(then=sys.argv[1:]):
    os._exit(9)
"""


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.tracking.live._UPDATE_SECONDS", 0.01)
    monkeypatch.setattr("mpsim.pipeline.tracking.live._SHOWN_AFTER_SECONDS", 0)


def show(live, lab, one, epochs=1):
    """Start the trial of a record, and return its curve once MLflow shows that many epochs."""
    live.start(one.trial, "full", curve := one.result.curve[:epochs])
    wait_until(lambda: len(lab.losses(one.trial.id, "RUNNING")) == epochs, "a running trial", 60)
    return curve


def test_a_running_trial_is_no_record_and_becomes_its_one_run(lab):
    tracker, one = Tracker(lab.workspace), record(seed=1)
    deleted = tracker.deleted()
    with LiveRuns(tracker, "study") as live:
        show(live, lab, one).append(one.result.curve[1])
        wait_until(lambda: lab.losses(one.trial.id, "RUNNING") == [1, 1 / 2], "the curve to grow", 60)
        assert tracker.read() == tracker.read([one.trial.id]) == tracker.studies() == {}
        live.abort(one.trial.id, "FAILED", "It raised.")
        wait_until(lambda: lab.runs() == [(one.trial.id, "FAILED")], "the failure", 60)
        show(live, lab, one, epochs=2)
    assert lab.runs() == [(one.trial.id, "KILLED")]
    assert tracker.read() == tracker.read([one.trial.id]) == tracker.studies() == {}

    with LiveRuns(tracker, "study") as live:
        show(live, lab, one, epochs=2)
        live.finish(one.trial.id)
        tracker.record(one, study="study", variant="full")
    assert lab.runs() == [(one.trial.id, "FINISHED")]
    assert lab.losses(one.trial.id, "FINISHED") == [1, 1 / 2, 1 / 3]
    assert (tracker.read(), tracker.deleted()) == ({one.trial.id: one}, deleted)
    assert not list((lab.workspace.state / "live").iterdir())


def test_a_trial_that_runs_again_keeps_its_record_meanwhile(lab):
    tracker, pruned, finished = Tracker(lab.workspace), record(seed=1, outcome="pruned", epochs=1), record(seed=1)
    tracker.record(pruned, study="search", variant="full")
    with LiveRuns(tracker, "grid") as live:
        show(live, lab, finished)
        assert tracker.read() == {pruned.trial.id: pruned}
        live.finish(finished.trial.id)
        tracker.record(finished, study="grid", variant="full")
    assert lab.runs() == [(finished.trial.id, "FINISHED")]
    assert tracker.read_study("search") == tracker.read_study("grid") == {finished.trial.id: finished}
    assert finished.trial.id not in tracker.deleted()


def test_only_the_runs_of_this_workspaces_dead_sweeps_are_closed(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{lab.root}/mlflow.db")
    trials = {name: record(seed=seed).trial for seed, name in enumerate(["dead", "alive", "elsewhere"], 1)}
    with ExitStack() as alive:
        for name, trial in trials.items():
            tracker = Tracker(Workspace(tmp_path) if name == "elsewhere" else lab.workspace)
            with ExitStack() as ending:
                (alive if name == "alive" else ending).enter_context(tracker.sweeping())
                tracker.attempt(lambda store, trial=trial: store.open_run(trial, "study", "full", 0))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        ui_address(lab.workspace, port)
        statuses = dict(lab.runs())
    assert [statuses[trial.id] for trial in trials.values()] == ["KILLED", "RUNNING", "RUNNING"]

    done = subprocess.run([sys.executable, "-c", DYING_DRIVER, *closing_command(lab.workspace)], capture_output=True)
    assert (done.returncode, done.stderr, dict(lab.runs())[trials["alive"].id]) == (9, b"", "KILLED")


@pytest.mark.slow
def test_a_server_that_is_away_is_one_warning_and_no_error(tmp_path, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as gone:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{gone.getsockname()[1]}")
    tracker, one = Tracker(Workspace(tmp_path)), record()
    with LiveRuns(tracker, "study") as live:
        live.start(one.trial, "full", one.result.curve)
        wait_until(lambda: "Results wait" in caplog.text, "a warning", 60)
        live.finish(one.trial.id)
        tracker.record(one, study="study", variant="full")
    assert (tracker.waiting(), caplog.text.count("Results wait")) == (1, 1)


def test_a_copied_workspace_leaves_the_originals_runs_on_a_server_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    closed = []
    monkeypatch.setattr("mpsim.pipeline.tracking.store.Store.close_runs", lambda store, sweep, *_: closed.append(sweep))
    original = Tracker(Workspace(tmp_path / "original"))
    with original.sweeping():
        copy = Tracker(Workspace(shutil.copytree(tmp_path / "original", tmp_path / "copy")))
        original.close_abandoned()
        copy.close_abandoned()
        assert closed == []
    original.close_abandoned()
    assert len(closed) == 1


@pytest.mark.parametrize(
    ("uri", "prefix", "message"),
    [("databricks", "", "absolute path"), ("", "a\nb", "one line"), ("", "x" * 401, "at most 400")],
)
def test_a_bad_prefix_is_refused_before_any_work(tmp_path, monkeypatch, uri, prefix, message):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MPSIM_EXPERIMENT_PREFIX", prefix)
    with pytest.raises(UserError, match=message):
        Tracker(Workspace(tmp_path)).check()
