"""The copy in which DVC runs a queued experiment shares the workspace's trials, and replaces nothing of its own."""

import threading

import pytest
from lab import wait_until

from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.sweep.lock import current_driver, driver_lock
from mpsim.pipeline.tracking.client import Location
from mpsim.pipeline.workspace.paths import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def copy(tmp_path, monkeypatch):
    (root := tmp_path / ".dvc/tmp/exps/standalone/tmp1").joinpath(".dvc").mkdir(parents=True)
    monkeypatch.setenv("DVC_EXP_NAME", "wide")
    monkeypatch.chdir(root)
    return Workspace(root)


@pytest.mark.parametrize(("uri", "file"), [("", "mlflow.db"), ("sqlite:///runs/mine.db", "runs/mine.db")])
def test_records_go_to_the_workspaces_store(workspace, copy, monkeypatch, uri, file):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert Location.of(copy).database == workspace.root / file


def test_searches_start_from_the_workspaces_and_are_kept_apart(workspace, copy):
    write_text(workspace.journals / "search.json", "the workspace's")
    with driver_lock(copy, "mpsim sweep first"):
        assert (copy.journals / "search.json").read_text() == "the workspace's"
        write_text(copy.journals / "search.json", "the experiment's")
    with driver_lock(copy, "mpsim sweep second"):
        assert (workspace.root / ".mpsim/experiments/wide/searches/search.json").read_text() == "the experiment's"
    assert (workspace.journals / "search.json").read_text() == "the workspace's"
    assert copy.optuna_db == workspace.root / ".mpsim/experiments/wide/optuna.db"


@pytest.mark.parametrize("names", [("workspace", "copy"), ("copy", "workspace")])
def test_sweeps_take_turns_with_experiments(request, workspace, caplog, monkeypatch, names):
    monkeypatch.setattr("mpsim.pipeline.sweep.lock._TIMEOUT_SECONDS", 0)
    first, second = map(request.getfixturevalue, names)
    holders = []

    def sweep():
        with driver_lock(second, "second"):
            holders.append(current_driver(workspace))

    with driver_lock(first, "first"):
        (waiter := threading.Thread(target=sweep, daemon=True)).start()
        wait_until(lambda: "Waiting for" in caplog.text or not waiter.is_alive(), "the second sweep to wait")
        assert holders == []
    waiter.join()
    assert holders[0].startswith("DVC experiment wide, second" if second.experiment else "second")
