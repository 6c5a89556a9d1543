"""`train` and `load`."""

import inspect
import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors

import mpsim
from mpsim import UserError, load, train
from mpsim.pipeline.data.reading import ReadOptions

PATHS = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
ROWS = overlapping(120, seed=0)
PAIRS, LABELS = [row[:2] for row in ROWS], [row[2] for row in ROWS]
FRAME = pd.DataFrame(ROWS, columns=["sentence1", "sentence2", "score"]).assign(id=range(1000, 1120))


@pytest.fixture
def cosine(tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
    return {"system": "cosine", "set": {"embeddings.glove.path": write_vectors(tmp_path / "vectors.txt")}}


@pytest.mark.slow
def test_every_form_of_pairs_gives_the_commands_model(cosine, tmp_path):
    file, vectors = write_pairs(tmp_path / "pairs.csv", ROWS), f"embeddings.glove.path={tmp_path / 'vectors.txt'}"
    run("train", file, "--system", "cosine", "--set", vectors, "--out", tmp_path / "model")
    expected = load(tmp_path / "model").score(PAIRS)
    assert np.corrcoef(expected, LABELS)[0, 1] > 0.7
    for source in [(file,), (str(file),), (FRAME,), (FRAME, "score"), (iter(ROWS),), (PAIRS, np.array(LABELS))]:
        assert train(*source, **cosine).score(PAIRS).tolist() == expected.tolist()


def test_a_model_lives_in_memory_until_it_is_saved(cosine, tmp_path):
    model = train(FRAME[:80], dev=FRAME[80:100], test=ROWS[100:], **cosine)
    assert (model.folder, model.system, model.settings) == (
        None,
        "cosine",
        {"cosine.inputs": ["glove"], "cosine.scale": "curve"},
    )
    assert model.metrics["test"] == model.evaluate(PAIRS[100:], LABELS[100:])
    model.save(tmp_path / "model")
    file = write_pairs(tmp_path / "pairs.csv", ROWS)
    for pairs in (FRAME, FRAME[["sentence1", "sentence2"]], file):
        assert load(model.folder).score(pairs).tolist() == model.score(PAIRS).tolist()
    with pytest.raises(UserError, match="already holds a model"):
        model.save(tmp_path / "model")


def test_the_readers_options_are_keywords(cosine):
    frame = FRAME.assign(verdict=np.where(FRAME.score > 2, "close", "far"))
    model = train(frame, label_column="verdict", positive="close", **cosine)
    assert (model.target.kind, model.positive) == ("binary", "close")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"label_colum": "score"}, "Did you mean 'label_column'"),
        ({"set": {"train.epoch": 3}}, "Did you mean 'epochs'"),
        ({"set": ["train.epochs=3"]}, "takes a mapping"),
        ({"system": object}, "path of a .py file"),
        ({"system": "idea.py"}, "there is no file"),
        ({"seed": -1}, "whole number"),
        ({"range": 5}, "lowest score and then the highest"),
    ],
)
def test_a_mistake_is_a_user_error(mistake, message):
    with pytest.raises(UserError, match=message):
        train(FRAME, **mistake)


def test_importing_mpsim_imports_no_library_and_the_released_names_remain():
    code = "import sys; before = set(sys.modules); import mpsim.pipeline; print(*set(sys.modules) - before)"
    imported = {
        name.partition(".")[0] for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert imported - sys.stdlib_module_names == {"mpsim"}
    assert (mpsim.pipeline.load, mpsim.pipeline.UserError) == (load, UserError)
    assert all(getattr(mpsim, name).__doc__ for name in mpsim.__all__)


@pytest.mark.slow
def test_training_shows_only_its_warnings_and_leaves_the_process_as_it_was(cosine, tmp_path):
    settings = {"embeddings.glove.path": str(tmp_path / "vectors.txt"), "mpcnn.inputs": ["glove", "learned"]}
    code = f"""
import os, signal, mpsim
state = lambda: (dict(os.environ), [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)])
before, rows = state(), {json.dumps(ROWS[:40])}
for _ in range(2):  # test pairs that are training pairs get a warning
    model = mpsim.train(rows, test=rows, set={settings} | {{"train.epochs": 1, "mpcnn.per_dimension_filters": 1}})
    model.save("model", overwrite=True)
    mpsim.load("model").score([rows[0][:2]])
assert state() == before, set(state()[0].items()) ^ set(before[0].items())
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env={"MPSIM_CACHE": "cache"} | PATHS, capture_output=True
    )
    assert (done.returncode, done.stdout) == (0, b"")
    assert [b"also occur in the training data" in line for line in done.stderr.splitlines()] == [True, True]


def test_help_documents_every_argument():
    methods = inspect.getmembers(mpsim.TrainedModel, inspect.isfunction)
    for function in [train, load, *(method for name, method in methods if not name.startswith("_"))]:
        for name in inspect.signature(function).parameters.keys() - {"self"}:
            assert re.search(rf"^ +\**{name}: ", function.__doc__, re.MULTILINE), (function.__name__, name)
    assert [name for name in ReadOptions.model_fields if f"`{name}`" not in train.__doc__] == []
