import json

import pytest
from own_pairs import run

from mpsim.pipeline import UserError, load
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.trained.storage.folder import check_destination, creating

DAMAGES = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut off": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "one bit": lambda file: file.write_bytes(file.read_bytes()[:-1] + bytes([file.read_bytes()[-1] ^ 1])),
}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["model.json", "weights/weights.safetensors", "weights/network.json"])
def test_a_damaged_file_is_named(model, name, damage):
    DAMAGES[damage](model / name)
    with pytest.raises(UserError, match=name):
        load(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "novelty": True}, "needs a newer mpsim"),
        ({"system": "other"}, "Unknown system"),
        ({"settings.mpcnn.hidden_units": 99}, "doesn't fit the settings"),
        ({"settings.mpcnn.inputs": ["pos"]}, "disagree"),
        ({"settings.mpcnn.depth": 2}, "unknown key 'mpcnn.depth'"),
        ({"target.kind": "binary"}, "is damaged"),
        ({"files": {"/outside": "sha256:0"}}, "is damaged"),
    ],
)
def test_an_edited_description_gets_a_clear_error(model, change, message):
    facts = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(merge(facts | {"files": {}}, change)))
    with pytest.raises(UserError, match=message):
        load(model)


def test_what_is_no_model_is_refused(model):
    for path, message in [("absent", "not a folder"), ("model.json", "not a folder"), ("weights", "not a saved model")]:
        with pytest.raises(UserError, match=message):
            load(model / path)


def test_the_card_is_the_users_to_edit(model):
    (model / "README.md").write_text("Mine.")
    assert load(model).threshold is None


def test_only_a_saved_model_is_ever_replaced_and_only_on_request(model, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    for out in (tmp_path / "empty", tmp_path / "new" / "deep", model):
        check_destination(out, overwrite=out == model)
    with pytest.raises(UserError, match="add --overwrite"):
        check_destination(model, overwrite=False)
    (model / "notes.txt").write_text("mine")
    monkeypatch.chdir(tmp_path / "empty")
    for out, message in [
        (model, r"notes\.txt is not part of the model"),
        (tmp_path, "not a saved model"),
        (model / "notes.txt", "is a file"),
        (model / "notes.txt" / "below", "can't be made"),
        (tmp_path / "empty", "current folder"),
    ]:
        with pytest.raises(UserError, match=message):
            check_destination(out, overwrite=True)


def test_an_interrupted_save_leaves_the_old_model_and_nothing_else(model, tmp_path, monkeypatch):
    def interrupt(description):
        raise KeyboardInterrupt

    before = contents(tmp_path)
    monkeypatch.setattr("mpsim.pipeline.trained.storage.contents.model_card", interrupt)
    assert "Saved" not in run("export", model, "--out", model, "--overwrite", "--bundle").err
    assert contents(tmp_path) == before
    assert list(tmp_path.iterdir()) == [model]


def test_a_place_that_was_taken_meanwhile_costs_neither_side_its_files(tmp_path):
    def save():
        with creating(tmp_path / "model", overwrite=False) as folder:
            (folder / "model.json").write_text("new")
            (tmp_path / "model").write_text("theirs")

    with pytest.raises(UserError, match="The new model is in"):
        save()
    assert sorted(contents(tmp_path).values()) == [b"new", b"theirs"]
