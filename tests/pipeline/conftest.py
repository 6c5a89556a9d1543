import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import made_up
import pytest
from lab import Lab

from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.upgrade.workspaces import upgrade_workspace


class Web(HTTPServer):
    """A loopback server. Each path gives its answers in turn, and then repeats the last."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests = {}, []

    def serve(self, path, *answers):
        """An answer is a file's bytes, an HTTP status, or `cut_off(...)`. Returns the URL."""
        self.answers[path] = list(answers)
        return f"http://127.0.0.1:{self.server_port}{path}"

    @staticmethod
    def cut_off(content):
        return content[: len(content) // 2], len(content)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        waiting = self.server.answers[self.path]
        answer = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        if isinstance(answer, int):
            self.send_error(answer)
            return
        body, length = answer if isinstance(answer, tuple) else (answer, len(answer))
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr("mpsim.pipeline.report.figures.drawing._svg_and_pdf", lambda *_: ("", b""))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def web(empty_cache, monkeypatch):
    """A machine with an empty cache and no mirror, and a server for it to download from."""
    monkeypatch.delenv("MPSIM_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("mpsim.pipeline.data.corpora.fetch._PAUSES", (0, 0, 0))
    with Web() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def empty_mirror(web, tmp_path, monkeypatch):
    (tmp_path / "mirror").mkdir()
    monkeypatch.setenv("MPSIM_MIRROR", str(tmp_path / "mirror"))
    return tmp_path / "mirror"


@pytest.fixture(scope="session")
def prepared_lab(tmp_path_factory, toy_task):
    """Made once, since a new MLflow database takes seconds. Its one run is then deleted."""
    from mlflow import MlflowClient

    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.prepare(toy_task("sick"), toy_task("msrvid", dev=False, pairs=48), toy_task("msrp", True, 128, dev=False))
    Tracker(lab.workspace).record(made_up.record(), study="warm-up", variant="full")
    client = MlflowClient(f"sqlite:///{lab.root}/mlflow.db")
    for run in client.search_runs([experiment.experiment_id for experiment in client.search_experiments()]):
        client.delete_run(run.info.run_id)
    upgrade_workspace(lab.workspace)  # or each copy would be upgraded by its first command
    return lab


@pytest.fixture
def new_lab(prepared_lab, tmp_path):
    labs = []

    def make():
        labs.append(Lab(shutil.copytree(prepared_lab.root, tmp_path / f"lab{len(labs)}")))
        return labs[-1]

    yield make
    for lab in labs:
        for sweep in lab.sweeps:
            sweep.close()


@pytest.fixture
def lab(new_lab):
    return new_lab()
