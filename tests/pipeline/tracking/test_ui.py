import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil
import pytest
import requests
from made_up import record

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.ui import serve, ui_address
from mpsim.pipeline.workspace.paths import Workspace


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def ui(folder):
    """Yield the address that `mpsim ui` prints, once it answers. It must listen on loopback, and leave nothing."""
    command = ["mpsim", "ui", "--port", str(free_port())]
    with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, _, page = server.stdout.readline().strip().partition("/#")
            assert page == "/experiments/1/runs?workflowType=machine_learning"
            for _ in range(900):
                assert server.poll() is None
                with suppress(OSError), urllib.request.urlopen(address) as page:
                    assert b"MLflow" in page.read()
                    break
                time.sleep(0.2)
            family = [server, *server.children(recursive=True)]
            sockets = [found for process in family for found in process.net_connections()]
            assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}
            yield address
        finally:
            server.terminate()
    assert psutil.wait_procs(family, timeout=20)[1] == []


@pytest.mark.slow
def test_the_ui_of_a_moved_workspace_is_a_real_tracking_server(tmp_path, monkeypatch):
    local, pruned, finished, late = record(), record(seed=1, outcome="pruned"), record(seed=1), record(seed=2)
    Tracker(Workspace(tmp_path / "old")).record(local, study="tables", variant="full")
    moved = (tmp_path / "old").rename(tmp_path / "new place")
    (moved / "params.yaml").write_text("format: 1")
    everything = {one.trial.id: one for one in (local, finished)}

    with ui(moved) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
        remote = Tracker(Workspace(tmp_path / "elsewhere"))
        assert remote.read() == {local.trial.id: local}
        timeouts, send = set(), requests.Session.send

        def noting_the_timeout(session, request, **options):
            timeouts.add((request.method, options["timeout"]))
            return send(session, request, **options)

        monkeypatch.setattr(requests.Session, "send", noting_the_timeout)
        for one in (pruned, finished, finished):
            remote.record(one, study="afar", variant="full")
        assert (remote.waiting(), remote.read()) == (0, everything)
        assert remote.read_study("afar") == {finished.trial.id: finished}
        assert {(method, seconds) for method, seconds in timeouts if method != "GET"} == {("POST", 60), ("PUT", 120)}

        (file,) = moved.glob("mlartifacts/tables/*/artifacts/record.json")
        file.unlink()
        assert remote.read([local.trial.id]) == {}
        remote.record(local, study="tables", variant="full")

    remote.record(late, study="afar", variant="full")
    assert remote.waiting() == 1
    assert not list((tmp_path / "elsewhere").glob("ml*"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert Tracker(Workspace(moved)).read() == everything


def test_the_ui_says_why_it_cannot_start(tmp_path):
    with pytest.raises(UserError, match="no trial is recorded yet"):
        ui_address(Workspace(tmp_path), free_port())
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="already in use"):
        ui_address(Workspace(tmp_path), taken.getsockname()[1])


def test_a_server_has_its_own_ui(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:secret@127.0.0.1:1")
    assert ui_address(Workspace(tmp_path), free_port()) == "http://127.0.0.1:1"
    serve(Workspace(tmp_path), free_port())  # returns, where it would else become the server
