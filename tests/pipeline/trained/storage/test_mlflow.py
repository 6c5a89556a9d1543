import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest
import requests
from own_pairs import overlapping

from mpsim.pipeline import load

PAIRS = [row[:2] for row in overlapping(5, seed=3)] + [("007", "NA"), ("", "Zürich")]


@contextmanager
def served(uri, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", uri, "--env-manager", "local", "--host", "127.0.0.1", "-p", str(port)]
    client, url, deadline = requests.Session(), f"http://127.0.0.1:{port}", time.monotonic() + 300
    client.trust_env = False
    with client, subprocess.Popen(command, cwd=folder, start_new_session=True) as server:
        try:
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(requests.ConnectionError):
                    client.get(f"{url}/ping", timeout=60)
                    break
                time.sleep(0.2)
            yield lambda rows, **rest: client.post(
                f"{url}/invocations", json={"dataframe_records": rows, **rest}, timeout=300
            )
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.slow
def test_a_logged_model_is_served_with_the_same_scores(model, tmp_path, mpsim):
    expected, vectors = load(model).score(PAIRS), load(model).encode(["007", "wak wal"])
    uri = mpsim("log", model, "--register", "similar", cwd=tmp_path).stdout
    assert uri == "models:/similar/1\n"
    assert not list(tmp_path.rglob("*.pkl"))
    (listed,) = tmp_path.rglob("requirements.txt")
    requirements = listed.read_text().split()
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", each) for each in requirements)  # no path, and no local version
    assert {"torch", "mlflow", "mpsim"} & {each.partition("=")[0] for each in requirements} == {"torch", "mlflow"}
    assert (listed.parent / "code/mpsim/pipeline/saved/mlflow_model.py").exists()
    shutil.rmtree(model)
    with served(uri.strip(), tmp_path) as post:
        answer = post([{"b": b, "a": a} for a, b in PAIRS])
        assert answer.json()["predictions"] == pytest.approx(expected, abs=1e-5)
        assert post([{"a": "alone"}]).status_code == 400
        texts = [{"text": "007"}, {"text": "wak wal"}]
        assert post(texts, params={"output": "vectors"}).json()["predictions"] == pytest.approx(vectors, abs=1e-5)
        assert "set 'output' to vectors" in post(texts).json()["message"]
        assert post(texts, params={"output": "embeddings"}).status_code == 400
        assert post([{"a": "x", "b": "y"}], params={"output": "vectors"}).status_code == 400
        too_long = post([{"a": "x" * 10_001, "b": "y"}])
        assert too_long.status_code == 400
        assert "past the limit" in too_long.text
