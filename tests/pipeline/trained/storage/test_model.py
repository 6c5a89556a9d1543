import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from own_pairs import TINY, overlapping, run, train, write_pairs, write_vectors

from mpsim.pipeline import UserError, load
from mpsim.pipeline.data.corpora.sample_model import SAMPLE

PAIRS = [row[:2] for row in overlapping(20, seed=5)] + [("cat wak", "kitten wak"), ("Zanzibar wal", "tractor 42")]
FIRST_FORMAT = Path(__file__).with_name("format-1")


def test_importing_the_package_loads_no_library():
    code = "import sys; from mpsim.pipeline import load; print({'numpy', 'pydantic', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["graded", "binary"])
def test_models_of_the_first_format_score_as_they_always_have(name, empty_mirror):
    """These folders stand for every model that users have saved. Never make them again."""
    expected = json.loads((FIRST_FORMAT / "expected.json").read_text("utf-8"))
    assert load(FIRST_FORMAT / name).score(expected["pairs"]) == pytest.approx(expected[name], abs=1e-4)


def test_without_a_seal_or_a_card_the_notes_give_the_range(tmp_path):
    old = shutil.copytree(FIRST_FORMAT / "graded", tmp_path / "old", ignore=shutil.ignore_patterns("README.md"))
    (old / "model.json").write_text((old / "model.json").read_text().replace('"high": 5.0', '"high": 100.0'))
    with pytest.raises(UserError, match=r"target\.high is 100\.0, but the weights were saved with 5\.0"):
        load(old)


def test_the_folder_holds_only_safetensors_json_and_the_card(model):
    files = [file for file in model.rglob("*") if file.is_file()]
    assert {file.suffix for file in files if file.name != "README.md"} == {".json", ".safetensors"}
    assert len({file.stat().st_mode for file in files}) == 1


def test_words_that_the_training_lacked_get_their_real_vectors(model):
    same, alike, other = load(model).score([("cat", "cat"), ("cat", "kitten"), ("cat", "tractor")])
    assert alike == pytest.approx(same, abs=1e-4)
    assert abs(other - same) > 0.1


def test_another_machine_finds_the_vectors_by_their_checksum(model, home, tmp_path, monkeypatch):
    expected = load(model).score(PAIRS)
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "elsewhere"))
    with pytest.raises(UserError, match=r"(?s)vectors\.txt is missing.*sha256:.*--bundle"):
        load(model)
    write_vectors(model / "vectors.txt", seed=1)
    with pytest.raises(UserError, match="not the vector file that was used"):
        load(model)
    shutil.copy(home / "vectors.txt", model)
    assert load(model).score(PAIRS).tolist() == expected.tolist()


def test_a_saved_model_can_be_bundled_later(model, tmp_path, monkeypatch):
    expected = load(model).score(PAIRS)
    run("export", model, "--out", model, "--bundle", "--overwrite")
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "elsewhere"))
    assert load(model).score(PAIRS).tolist() == expected.tolist()


@pytest.mark.slow
def test_a_bundle_with_a_tagger_scores_offline_with_an_empty_home(tmp_path, empty_mirror, empty_cache, mpsim):
    settings = ["download.source=sample", "mpcnn.inputs=[glove, pos, paragram]", "mpcnn.update_embeddings=true"]
    settings += ["mpcnn.holistic_filters=8", "mpcnn.infinite_window=separate", "train.epochs=2"]
    file, other = SAMPLE / "corpora/sick/SICK_train.txt", SAMPLE / "corpora/msrvid/test/STS.input.MSRvid.txt"
    run("train", file, "--out", tmp_path / "bundle", *TINY, *(f"--set={setting}" for setting in settings), "--bundle")
    run("export", tmp_path / "bundle", "--out", tmp_path / "light")
    expected = run("score", tmp_path / "light", other).out.split()
    shutil.rmtree(empty_cache)
    (tmp_path / "home").mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "MPSIM_MIRROR": str(empty_mirror)}
    scores = mpsim("score", (tmp_path / "bundle").rename(tmp_path / "moved"), other, env=environment).stdout.split()
    assert np.array(scores, float) == pytest.approx(np.array(expected, float), abs=1e-4)
    assert list((tmp_path / "home").iterdir()) == []


def test_odd_sentences_get_a_finite_score(model):
    odd = ["", " ", "wak", "qzx vvk", "今日は良い天気ですね", "مرحبا بالعالم", "🙂", "a\0b\n", "wak " * 2400]
    scores = load(model).score([(a, b) for a in odd for b in odd[:4]])
    assert ((scores >= 0) & (scores <= 5)).all()


def test_pairs_come_in_any_container(model):
    scorer = load(str(model))
    expected = scorer.score(PAIRS).tolist()
    for pairs in (iter(PAIRS), np.array(PAIRS), pd.DataFrame(PAIRS, columns=["a", "b"]), list(map(list, PAIRS))):
        assert scorer.score(pairs).tolist() == expected
    assert scorer.score([]).shape == (0,)
    with ThreadPoolExecutor(4) as pool:
        assert [scores.tolist() for scores in pool.map(scorer.score, [PAIRS] * 8)] == [expected] * 8


@pytest.mark.parametrize("pairs", [("ab", "cd"), [("a", None)], [("a", "b", "c")], [{"a": "x", "b": "y"}], [3]])
def test_what_is_no_list_of_pairs_is_refused(model, pairs):
    with pytest.raises(UserError, match=r"index 0 is .* not two strings"):
        load(model).score(pairs)


def test_what_is_no_sentence_is_refused(model):
    for text, message in [("b" * 10_001, "past the limit"), ("caf\udce9", "not text")]:
        with pytest.raises(UserError, match=f"index 1.*{message}"):
            load(model).score([("a", "b"), ("a", text)])


def test_evaluate_wants_a_label_for_each_pair(model):
    scorer = load(model)
    assert scorer.evaluate(PAIRS, scorer.score(PAIRS)) == pytest.approx({"pearson": 1, "spearman": 1, "mse": 0})
    for labels in ([1, 2], [np.nan] * len(PAIRS)):
        with pytest.raises(UserError, match="label"):
            scorer.evaluate(PAIRS, labels)


def test_the_card_tells_the_facts_and_keeps_names_as_text(model, home, tmp_path):
    file = shutil.copy(home / "pairs.csv", tmp_path / "<i>[x](y).csv")
    train(file, tmp_path / "odd", "--set", "train.epochs=1", vectors=home / "vectors.txt")
    card, facts = (tmp_path / "odd/README.md").read_text(), json.loads((tmp_path / "odd/model.json").read_text())
    assert r"\<i\>\[x\](y).csv" in card
    assert "<i>" not in card
    assert f"{facts['history']['metrics']['dev']['pearson']:.4f}" in card
    assert facts["tables"]["glove"]["checksum"] in card


@pytest.mark.slow
def test_labels_from_0_to_1_get_a_warning_wherever_they_judge_a_model_of_0_to_5(model, tmp_path, caplog):
    labels = np.linspace(0, 1, len(PAIRS))
    file = write_pairs(tmp_path / "shares.csv", [(*pair, label) for pair, label in zip(PAIRS, labels, strict=True)])
    warning = f"no label is above 1, but the labels of {model} are from 0 to 5. On another scale, mse means nothing."
    load(model).evaluate(PAIRS, 5 * labels)
    assert "another scale" not in caplog.text
    load(model).evaluate(PAIRS, labels)
    assert warning in caplog.text
    assert warning in run("evaluate", model, file).err
    assert warning in run("compare", model, model, file).err
