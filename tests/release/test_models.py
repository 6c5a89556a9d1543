"""The models and indexes that a user saved with a release give the same scores, and are never rewritten."""

import json
from pathlib import Path

import pytest

from mpsim.pipeline import UserError, load
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.trained.storage.folder import check_destination

SCORES = json.loads(Path(__file__).with_name("scores.json").read_text("utf-8"))
RELEASES = ["fa6b8db", "11d36a2"]
TOLERANCE = 1e-4
# A corrected fault: the release cut off the texts of this pair, which are too long for the tiny encoder's pooling.
CUT_OFF = {("11d36a2", "models/bi_encoder"): [2], ("11d36a2", "models/cosine-encoder"): [2]}
# The first release sealed nothing, so its models are checked against their cards.
EDITS = [
    ("aligner", {"target.high": 1e9}, "target.high is 1000000000.0, but the weights were saved with 5.0"),
    ("aligner", {"settings.aligner.floor": 0.9}, "aligner.floor is 0.9, but the weights were saved with 0.2"),
    ("cosine", {"target.kind": "graded", "calibration": None}, 'target.kind is "graded"'),
    ("cosine", {"target.high": 5}, "target.high is 5"),
    ("mpcnn", {"settings.mpcnn.lowercase": False}, "lowercase is false"),
    ("mpcnn", {"settings.mpcnn.hidden_units": 10**6}, "hidden_units is 1000000"),
    ("mpcnn-encoder", {"target.high": 1e9}, "target.high is 1000000000.0"),
    ("cross_encoder", {"settings.cross_encoder.attention_across": 1}, "attention_across is 1"),
    ("doc2vec_mlp", {"settings.doc2vec_mlp.expected_score": False}, "expected_score is false"),
]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def scores_of(folder):
    return load(folder, trust_code=True).score(SCORES["pairs"]).tolist()


@pytest.mark.parametrize(("release", "name"), [(each, name) for each in RELEASES for name in SCORES[each]["saved"]])
def test_a_released_model_and_its_copy_give_the_released_scores(release, name, released, run):
    folder, expected = (released / name).rename(released.with_name("moved")), SCORES[release]["saved"][name]
    before = contents(folder)
    scores = scores_of(folder)
    changed = [row for row, score in enumerate(expected["scores"]) if abs(scores[row] - score) > TOLERANCE]
    assert changed == CUT_OFF.get((release, name), [])
    assert load(folder, trust_code=True).threshold == expected["threshold"]
    run("export", folder, "--out", "copy", "--trust-code", "--bundle")  # a bundle's inputs are nowhere else
    assert scores_of("copy") == scores
    assert contents(folder) == before


@pytest.mark.parametrize("release", RELEASES)
def test_a_logged_model_gives_the_released_scores(release, released, monkeypatch):
    import mlflow.pyfunc
    import pandas as pd

    monkeypatch.chdir(released)
    monkeypatch.syspath_prepend(released)  # so that what MLflow adds to the path is undone
    logged = SCORES[release]["logged"]
    scores = mlflow.pyfunc.load_model(logged["folder"]).predict(pd.DataFrame(SCORES["pairs"], columns=["a", "b"]))
    assert scores.tolist() == pytest.approx(logged["scores"], abs=TOLERANCE)


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_trial_is_exported_from_its_kept_weights(release, released, run):
    trial = json.loads((released / "models/mpcnn/model.json").read_bytes())["history"]["trial_id"]
    lines = run("export", trial, "--out", "exported", "--device", "cpu")
    assert f"Using the weights that the sweep kept of trial {trial}." in lines
    assert scores_of("exported") == pytest.approx(SCORES[release]["saved"]["models/mpcnn"]["scores"], abs=TOLERANCE)


@pytest.mark.parametrize("release", ["11d36a2"])
@pytest.mark.parametrize("name", SCORES["11d36a2"]["indexes"])
def test_a_released_index_finds_the_same_texts_before_and_after_it_is_renewed(name, released, run):
    expected, before = SCORES["11d36a2"]["indexes"][name], Path(name).read_bytes()
    for is_old in (True, False):
        found = load(expected["model"]).search(SCORES["query"], name, top=3)
        assert found["position"].tolist() == expected["positions"]
        assert found["score"].tolist() == pytest.approx(expected["scores"], abs=TOLERANCE)
        assert (Path(name).read_bytes() == before) == is_old
        assert ("encoded again" in "\n".join(run("index", expected["model"], name, "--out", name))) == is_old


def test_a_released_model_with_altered_weights_is_refused(released):
    folder = released / "models" / "twin_rnn"
    (folder / "weights" / "weights.safetensors").write_bytes(b"altered")
    with pytest.raises(UserError, match=r"weights\.safetensors"):
        load(folder)


def test_values_that_do_not_fit_the_weights_are_refused(released):
    for name, change, message in EDITS:
        folder = released / "models" / name
        saved = {file: file.read_text() for file in (folder / "model.json", folder / "README.md")}
        facts = json.loads(saved[folder / "model.json"])
        (folder / "model.json").write_text(json.dumps(merge(facts, change) | {"files": facts["files"]}))
        (folder / "README.md").write_text(saved[folder / "README.md"] + "Mine.")
        with pytest.raises(UserError, match=message):
            load(folder)
        for file, text in saved.items():
            file.write_text(text)


@pytest.mark.parametrize("release", RELEASES)
def test_only_an_edited_card_stops_an_overwrite_and_it_stops_no_loading(released, monkeypatch):
    monkeypatch.chdir(released)
    for folder in (released / "models").iterdir():
        (folder / "sample-12.txt").unlink(missing_ok=True)  # the user's copy of the vectors
        check_destination(folder, overwrite=True)
        card = (folder / "README.md").read_text().replace("| aligner.floor ", "| aligner.floor | 0.2, untuned |\n")
        (folder / "README.md").write_text(f"{card}\n## Next\n\n| aligner.floor | 0.5 |\n")
        with pytest.raises(UserError, match=r"README\.md has been edited"):
            check_destination(folder, overwrite=True)
    assert load(released / "models/aligner").settings["aligner.floor"] == 0.2
