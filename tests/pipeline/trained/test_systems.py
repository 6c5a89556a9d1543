"""Every system, with every kind of input, from `mpsim train` to a loaded model."""

import json
import shutil

import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors
from tiny_encoder import tiny_encoder

from mpsim.pipeline import UserError, load
from mpsim.pipeline.core.files import user_cache
from mpsim.pipeline.data.corpora.sample_model import SAMPLE
from mpsim.pipeline.data.reading import ReadOptions, read_pairs
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.trained import prepared as training

pytestmark = pytest.mark.slow

USERS_CACHE = user_cache()
ROWS = overlapping(40, seed=0)
TEST = [*overlapping(10, seed=1), ("Waks wal cat", "kitten walk", 3), ("Zanzibar", "wam", 0)]
PAIRS = [row[:2] for row in TEST]
GLOVE, ENCODER = "embeddings.glove.path=inputs/vectors.txt", "embeddings.encoder.model=inputs/encoder"
FASTTEXT, ONCE = "embeddings.fasttext={dims: [6], buckets: 200}", "train.epochs=1"
MPCNN = "mpcnn={max_window: 1, per_dimension_filters: 0, hidden_units: 4}"
CASES = {
    "mpcnn": [GLOVE, MPCNN, ONCE],
    "mpcnn-encoder": [ENCODER, MPCNN, "mpcnn.inputs=[encoder]", ONCE],
    "twin_rnn": [FASTTEXT, "twin_rnn={inputs: [fasttext-6], hidden_units: 4, maxout_units: 4}", ONCE],
    "doc2vec_mlp": ["doc2vec_mlp={dim: 4, doc2vec_epochs: 2, hidden_layers: [4]}", ONCE],
    "aligner": [GLOVE],
    "cosine": [FASTTEXT, "cosine.inputs=[fasttext-6]"],
    "cosine-encoder": [ENCODER, "cosine.inputs=[encoder]"],
    "cross_encoder": [ENCODER, ONCE],
    "bi_encoder": [ENCODER, ONCE],
}


@pytest.fixture
def train(tmp_path, monkeypatch, empty_cache):
    """Train ./model, and return the scores that it gave the test pairs before it was saved."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inputs").mkdir()
    write_vectors(tmp_path / "inputs/vectors.txt")
    files = write_pairs(tmp_path / "train.csv", ROWS), write_pairs(tmp_path / "test.csv", TEST)
    records, fit = [], training.fit_with_progress

    def remembering(*arguments):
        record, fitted = fit(*arguments)
        records.append(record)
        return record, fitted

    def train(system, settings, files=files):
        if ENCODER in settings:
            tiny_encoder(tmp_path / "inputs/encoder")
        options = [f"--system={system}", *(f"--set={each}" for each in settings), "--device=cpu", "--threads=1"]
        run("train", files[0], "--test", files[1], "--out", "model", *options)
        return pytest.approx(records[-1].result.predictions["test"], abs=1e-5)  # a baseline comes first

    monkeypatch.setattr(training, "fit_with_progress", remembering)
    return train


@pytest.mark.parametrize("case", sorted({*BUILT_IN, *CASES}))
def test_a_system_scores_the_same_after_saving_and_in_a_bundle(train, case, tmp_path, empty_cache):
    expected = train(case.partition("-")[0], CASES[case])
    assert len(set(expected.expected)) > len(PAIRS) / 2
    assert load("model", threads=1).score(PAIRS) == expected
    run("export", "model", "--out", "bundle", "--bundle", "--device=cpu")
    shutil.rmtree("inputs")
    shutil.rmtree(empty_cache, ignore_errors=True)
    assert load("bundle", threads=1).score(PAIRS) == expected
    assert {file.suffix for file in (tmp_path / "bundle").rglob("*.*")} == {".json", ".safetensors", ".md"}


def test_another_encoder_under_the_same_name_is_refused(train, tmp_path, monkeypatch):
    train("cosine", CASES["cosine-encoder"])
    monkeypatch.chdir("inputs")
    tiny_encoder(tmp_path / "inputs/encoder", seed=1)
    with pytest.raises(UserError, match=r"(?s)is not the encoder that was used.*--bundle"):
        load(tmp_path / "model")


def test_a_fine_tuned_encoder_needs_no_original(train, tmp_path):
    expected = train("cross_encoder", CASES["cross_encoder"])
    shutil.rmtree("inputs")
    assert load("model", threads=1).score(PAIRS) == expected
    assert "not needed after the training" in (tmp_path / "model/README.md").read_text()


def test_a_model_that_learnt_from_parses_scores_with_them(train, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CACHE", str(USERS_CACHE))  # which spares fetching spaCy's model again
    file = SAMPLE / "corpora/sick/SICK_trial.txt"
    expected = train("aligner", ["aligner.alignment=cross"], [file, file])
    pairs = read_pairs(file, ReadOptions(), need_labels=True).pairs
    assert load("model").score(zip(pairs.a, pairs.b, strict=True)) == expected
    assert json.loads((tmp_path / "model/model.json").read_text())["parse"]
