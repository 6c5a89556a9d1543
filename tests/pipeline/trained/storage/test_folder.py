import json
import re
import shutil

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
        ({"calibration": {"threshold": 7}}, "threshold must be from 0 to 1"),
        ({"settings.mpcnn.depth": 2}, "unknown key 'mpcnn.depth'"),
        ({"files": {"/outside": "sha256:0"}}, "is damaged"),
    ],
)
def test_an_edited_description_gets_a_clear_error(model, change, message):
    facts = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(merge(facts | {"files": {}}, change)))
    with pytest.raises(UserError, match=message):
        load(model)


def edit(model, change):
    facts = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(merge(facts, change) | {"files": facts["files"]}))


@pytest.mark.parametrize(
    "change",
    [
        {"system": "other"},
        {"target.kind": "binary"},
        {"target.high": 1e9},
        {"settings.mpcnn.hidden_units": 99},
        {"settings.mpcnn.inputs": ["pos"]},
        {"target.low": 0.000001},
        {"settings.mpcnn.lowercase": False},
        {"settings.mpcnn.poolings": ["min", "max", "mean"]},
        {"tables.glove.checksum": "sha256:0"},
        {"positive": "0"},
    ],
)
def test_values_that_the_weights_were_not_saved_with_are_refused(model, change):
    edit(model, change)
    (model / "README.md").unlink()
    for command in (["score", model, "wak", "wal"], ["log", model], ["export", model, "--out", model.with_name("b")]):
        with pytest.raises(UserError, match=rf"model\.json: {next(iter(change))} is .* were saved with .* Undo"):
            run(*command)


def test_the_history_and_the_place_of_the_vectors_are_the_users_to_edit(model):
    expected = load(model).score([("wak", "wal")])
    edit(model, {"history.notes": ["Mine."], "tables.glove.path": "moved.txt"})
    assert load(model).score([("wak", "wal")]) == expected
    with pytest.raises(UserError, match=r"model\.json has been edited"):
        check_destination(model, overwrite=True)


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


@pytest.mark.parametrize("name", ["README.md", "weights/network.json", "weights/notes.txt", "weights/.mine/a.txt"])
def test_overwriting_never_deletes_the_users_work(model, home, name):
    loaded = load(model)
    (model / name).parent.mkdir(exist_ok=True)
    with (model / name).open("a") as file:
        file.write("Mine.")
    before = contents(model.parent)
    for overwrite in (
        lambda: run("train", home / "pairs.csv", "--out", model, "--overwrite"),
        lambda: run("export", home / "model", "--out", model, "--overwrite"),
        lambda: loaded.save(model, overwrite=True),
    ):
        with pytest.raises(UserError, match=rf"delete your work:\n.*{re.escape(name.removesuffix('/a.txt'))} "):
            overwrite()
    assert contents(model.parent) == before
    shutil.move(model / name.removesuffix("/a.txt"), model.with_name("mine"))
    loaded.save(model, overwrite=True)
    assert "Mine." not in (model / "README.md").read_text()


def test_damaged_weights_may_be_overwritten_but_no_folder_whose_files_are_unknown(model):
    DAMAGES["cut off"](model / "weights/weights.safetensors")
    check_destination(model, overwrite=True)
    DAMAGES["cut off"](model / "model.json")
    with pytest.raises(UserError, match="your files can't be told from the model's"):
        check_destination(model, overwrite=True)


def test_an_edit_during_the_training_is_kept_and_so_is_the_new_model(model):
    def save():
        with creating(model, overwrite=True) as folder:
            (folder / "model.json").write_text("new")
            (model / "README.md").write_text("mine")

    with pytest.raises(UserError, match="The new model is in"):
        save()
    assert {b"new", b"mine"} <= set(contents(model.parent).values())


def test_an_interrupted_save_leaves_the_old_model_and_nothing_else(model, tmp_path, monkeypatch):
    def interrupt(description):
        raise KeyboardInterrupt

    before = contents(tmp_path)
    monkeypatch.setattr("mpsim.pipeline.trained.storage.card.model_card", interrupt)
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
