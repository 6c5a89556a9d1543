"""What a sweep says when the released workspace's trials must run again."""

import json

import pytest

from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.summary import rerun_reasons
from mpsim.pipeline.trial import identity
from mpsim.pipeline.upgrade.workspaces import open_workspace

pytestmark = pytest.mark.slow


def reasons(root, study):
    return rerun_reasons(Schedule(Plan(open_workspace(root), root / "sweeps" / f"{study}.yaml")))


def extend(root, study, text):
    """Lay keys over a study, under its own name."""
    file = root / "sweeps" / f"{study}.yaml"
    file.rename(file.with_name("base.yaml"))
    file.write_text(f"extends: base.yaml\n{text}\n")


def test_a_correction_is_named_and_new_trials_need_no_reason(released):
    extend(released, "systems", "seeds: [1, 77]")
    assert reasons(released, "systems") == [
        "1 trial of cross_encoder must run again, because of a change in mpsim, which corrects this result."
    ]


def test_an_edited_file_is_named(released, monkeypatch):
    vouched = json.loads(identity.VOUCHED.read_bytes()) | {"model/semeval/networks.py": "as it was"}
    monkeypatch.setattr(identity, "VOUCHED", released / "vouched.json")
    identity.VOUCHED.write_text(json.dumps(vouched))
    assert reasons(released, "grid") == [
        "8 trials of twin_rnn must run again, because of a change in the code (edited: model/semeval/networks.py). "
        "If no result changes, `make vouch` keeps the recorded trials."
    ]


def test_a_changed_setting_is_named(released):
    extend(released, "grid", "set: {train.warmup: 0.3}")
    assert reasons(released, "grid") == [
        "8 trials of twin_rnn must run again, because of a change in the setting train.warmup."
    ]


def test_a_search_says_why_it_starts_again(released, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.systems.mpcnn.MPCNNSystem.version", "2")
    assert reasons(released, "search") == ["The search starts again, because of a change in the code."]
