import gc
import logging
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sqlalchemy
from hypothesis import settings

from mpsim.model.tasks.target import Target
from mpsim.pipeline.cli.console import show_log
from mpsim.pipeline.core.environment import NO_TELEMETRY
from mpsim.pipeline.data import tokeniser
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.table import EmbeddingTable

pytest_plugins = ["gpu_rules"]

os.environ.update(NO_TELEMETRY)
# The tests start their own cluster and tracking store, whatever the developer's shell points at.
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
# No test may fetch the default encoder, or pass because the developer's cache has it.
os.environ.update(HF_ENDPOINT="http://127.0.0.1:9", HF_HUB_CACHE=str(Path(tempfile.gettempdir(), "mpsim-no-hub")))
os.environ["MPSIM_IN_PROCESS"] = "1"  # Ray takes seconds to start, so a test of it asks for it
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # or idle threads would spin on the cores that other tests need
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=15)
settings.load_profile("seeded")

# These open an MLflow store, start a process, read the real corpora or train for seconds.
SLOW_FIXTURES = {"prepared_lab", "released", "mpsim", "mirror", "graded", "rare"}
# These run first, so that none of them is left to run alone at the end.
LONGEST_FILES = {"test_installed.py", "test_faults.py", "test_cluster.py", "test_studies.py", "test_tune.py"}
gc.set_threshold(200_000)  # with torch, MLflow and spaCy loaded, collections would take a fifth of the time


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_sessionfinish():
    gc.freeze()  # or collecting those libraries' objects would hold up the exit for seconds


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
def skip_waiting_for_the_disk(connection, _):
    """MLflow and Optuna commit several times for each trial, and no test cuts the power."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture(scope="session", autouse=True)
def shared_word_rules():
    """A thread's tokenisers share one spaCy pipeline, whose rules take half of a small training's time to compile."""
    load = tokeniser._load
    of_thread = cache(lambda thread: load(None, False))

    def load_once(tagger, parse):
        return load(tagger, parse) if tagger else of_thread(threading.get_ident())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokeniser, "_load", load_once)
        yield SimpleNamespace(unshared=load)


@pytest.fixture
def own_word_rules(shared_word_rules, monkeypatch):
    """For a test that looks into a tokeniser's pipeline, or changes it."""
    monkeypatch.setattr(tokeniser, "_load", shared_word_rules.unshared)


@pytest.fixture(autouse=True)
def shown_log():
    """The log goes to standard error, as on the command line."""
    show_log(logging.INFO)


@pytest.fixture(scope="session")
def mirror():
    if not os.environ.get("MPSIM_MIRROR"):
        pytest.skip("needs the real corpora: set MPSIM_MIRROR")
    return Path(os.environ["MPSIM_MIRROR"])


@pytest.fixture(scope="session")
def mpsim():
    """Run the installed command, and check that it succeeds, or with `fails=True` that it fails cleanly."""

    def run(*arguments, fails=False, **options):
        done = subprocess.run(["mpsim", *map(str, arguments)], capture_output=True, text=True, **options)
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def toy_task():
    """Make a small learnable task: the more words two sentences share, the higher their label."""

    def make(name="toy", binary=False, pairs=96, dev=True, dim=8, seed=0):
        random = np.random.default_rng(seed)
        words = [f"w{number}" for number in range(40)]

        def sentence(rows):
            tokens = tuple(words[row] for row in rows)
            return Sentence(" ".join(tokens), tokens, ("NN",) * len(tokens))

        def split(count):
            shared = random.integers(0, 6, count)
            a = random.integers(0, len(words), (count, 5))
            b = np.where(np.arange(5) < shared[:, None], a, random.integers(0, len(words), (count, 5)))
            labels = shared >= 3 if binary else shared
            return Pairs([sentence(row) for row in a], [sentence(row) for row in b], labels.astype(float))

        vectors = random.uniform(-0.6, 0.6, (len(words), dim)).astype(np.float32)
        table = EmbeddingTable({word: row for row, word in enumerate(words)}, vectors, "random vectors")
        target = Target("binary") if binary else Target("graded", 0, 5)
        return Task(name, "toy pairs", target, split(pairs), split(32) if dev else None, split(32), {"glove": table})

    return make
