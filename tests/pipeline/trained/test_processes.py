"""A model is copied, pickled and forked, as `multiprocessing` and servers do."""

import copy
import multiprocessing
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from own_pairs import overlapping, write_vectors
from tiny_encoder import tiny_encoder

import mpsim
from mpsim.pipeline.core.files import PACKAGE_ROOT

pytestmark = pytest.mark.slow

ROWS = overlapping(40, seed=0)
PAIRS = [row[:2] for row in overlapping(300, seed=1)]
ONCE = {"train.epochs": 1}
CASES = {
    "mpcnn": {"embeddings.glove.path": "inputs/vectors.txt", **ONCE},
    "cross_encoder": {"embeddings.encoder.model": "inputs/encoder", **ONCE},
    "cosine": {"embeddings.encoder.model": "inputs/encoder", "cosine.inputs": ["encoder"]},
    str(PACKAGE_ROOT / "examples/attentive_pooling.py"): {"embeddings.glove.path": "inputs/vectors.txt", **ONCE},
}


@pytest.fixture(params=CASES, ids=["mpcnn", "cross_encoder", "cosine", "a user's system"])
def model(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inputs").mkdir()
    write_vectors(tmp_path / "inputs/vectors.txt")
    tiny_encoder(tmp_path / "inputs/encoder")
    return mpsim.train(ROWS, system=request.param, set=CASES[request.param], device="cpu", threads=2)


def test_a_copy_scores_alike(model):
    for copied in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(copy.copy(model)))):
        np.testing.assert_array_equal(copied.score(PAIRS), model.score(PAIRS))
        assert (copied.metrics, copied.folder) == (model.metrics, None)


def test_a_pickled_bundle_needs_nothing_else(model, tmp_path):
    model.save("bundle", bundle=True)
    pickled, expected = pickle.dumps(mpsim.load("bundle", trust_code=True)), model.score(PAIRS)
    for folder in ("bundle", "inputs"):
        shutil.rmtree(tmp_path / folder)
    np.testing.assert_allclose(pickle.loads(pickled).score(PAIRS), expected, atol=1e-5)


@pytest.mark.parametrize("model", list(CASES)[-1:], indirect=True, ids=["a user's system"])
def test_a_pickled_model_scores_in_a_new_process(model):
    code = "import pickle, sys; model, pairs = pickle.load(sys.stdin.buffer); print(*model.score(pairs))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps((model, PAIRS)))
    np.testing.assert_array_equal(np.array(printed.split(), float), model.score(PAIRS))


def test_a_model_that_has_scored_on_threads_scores_after_a_fork(model):
    expected, forking = model.score(PAIRS), multiprocessing.get_context("fork")
    receiver, sender = forking.Pipe(duplex=False)
    child = forking.Process(target=lambda: sender.send(model.score(PAIRS)), daemon=True)
    with model._tokenising:  # as when another thread is scoring
        child.start()
    try:
        assert receiver.poll(120), "the child hangs"
        np.testing.assert_allclose(receiver.recv(), expected, atol=1e-5)
    finally:
        child.kill()
