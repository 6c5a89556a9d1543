"""`dvc exp run` shows no setting that its trials did not use."""

import json
import subprocess

import pytest
from lab import Lab

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.sweep.dvc_experiment import check_experiment

PARAMS = {
    "tasks": {name: {"folder": "unused", "train": "unused"} for name in ("sick", "msrvid")},
    "studies": ["first", "second"],
    "train": {"epochs": 6, "l2": 0.5},
    "tuned": {"mpcnn": {"msrvid": {"train": {"epochs": 12}}}},
}
FULL = {"variants": {"full": {}}}


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Check the first study as its stage does, once -S has changed params.yaml. The second has the given keys."""
    lab = Lab(tmp_path)
    lab.workspace.params.write_text(json.dumps(PARAMS))
    for arguments in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "base"]):
        subprocess.run(["git", *arguments], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "HEAD")

    def check(changes, **second):
        lab.workspace.params.write_text(json.dumps(merge(PARAMS, changes)))
        lab.study("second", **(second or FULL | {"tasks": ["msrvid"]}))
        check_experiment(lab.workspace, lab.study("first", **FULL))

    return check


@pytest.mark.parametrize(
    ("changes", "second", "message"),
    [
        (
            {"train.epochs": 2},
            {},
            r"tuned.mpcnn.msrvid makes train.epochs 12.* -S \+\+tuned.mpcnn.msrvid.train.epochs=2",
        ),
        ({"tuned.mpcnn.all.train.epochs": 2}, {}, "tuned.mpcnn.msrvid makes train.epochs 12"),
        ({"train.epochs": 2}, FULL | {"system": "twin_rnn"}, r"\+\+tuned.twin_rnn.all.train.epochs=2"),
        (
            {"train.l2": 0},
            FULL | {"set": {"train.l2": 1}},
            r"""study second makes train.l2 1.* -S 'studies=\["first"\]'""",
        ),
        ({"train.l2": 0}, FULL | {"set": {"train.recipe": "paper"}}, "study second makes train.l2 0.0001"),
        ({"train.l2": 0, "train.recipe": "paper"}, {}, "train.recipe, which is paper, makes train.l2 0.0001"),
        ({"aligner.floor": 0.5}, {}, "aligner.floor=0.5, which no trial of first, second uses"),
    ],
)
def test_a_setting_that_trials_would_lack_is_refused_in_experiments_only(check, monkeypatch, changes, second, message):
    with pytest.raises(UserError, match=f"(?s)This experiment would show .*{message}"):
        check(changes, **second)
    monkeypatch.delenv("DVC_EXP_BASELINE_REV")
    check(changes, **second)


@pytest.mark.parametrize(
    ("changes", "second"),
    [
        ({}, {}),
        ({"train.l2": 0, "embeddings.pos.dim": 5}, {}),
        ({"train.recipe": "paper"}, {}),
        ({"train.epochs": 2, "tuned.mpcnn.msrvid.train.epochs": 3}, {}),
        ({"train.epochs": 2, "studies": ["first"]}, {}),
        ({"tuned.mpcnn.sick.train.epochs": 2}, {}),
        ({"train.l2": 0}, {"grid": {"train.l2": [1, 2]}}),
        ({"train.l2": 0}, FULL | {"by_task": {"sick": {"train.l2": 0.5}}}),
        ({"train.l2": 0}, {"variants": {"full": {}, "sgd": {"set": {"train.recipe": "paper"}}}}),
    ],
)
def test_an_experiment_that_shows_what_its_trials_use_may_run(check, changes, second):
    check(changes, **second)
    with pytest.raises(UserError, match=r"aligner\.floor") as refusal:  # so the check was made, and faults only this
        check(changes | {"aligner.floor": 0.5}, **second)
    assert "train." not in str(refusal.value)
