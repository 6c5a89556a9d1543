"""What the commands do without Ray."""

import socket

import pytest

from mpsim.pipeline.cli import app
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep import disk
from mpsim.pipeline.sweep.driver import run_sweep
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.ray.session import private_folder
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.provenance import provenance
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.run import run_trial


@pytest.fixture
def command(lab, monkeypatch, capsys):
    """Run a command in the lab, in this process, and return what it printed."""

    def run(*arguments):
        monkeypatch.chdir(lab.root)
        app([*map(str, arguments)], standalone_mode=False)
        return capsys.readouterr()

    return run


def record_full(lab, result=None, **changes):
    plan = Plan(lab.workspace, lab.study(variants={"full": {}}))
    trial = plan.variant_jobs()[0].trial.model_copy(update=changes)
    system = plan.systems[trial.system].build(trial.settings)
    result = result or run_trial(system, trial, plan.task, Runtime())[0]
    record = Record(trial=trial, result=result, provenance=provenance(system, plan.task, Runtime()))
    Tracker(lab.workspace).record(record, study="study", variant="full")
    return trial.id


def test_rerun_says_what_has_changed_and_keeps_the_old_record(lab, toy_task, command):
    old = record_full(lab, code="older")
    before = lab.records()[old]
    lab.prepare(toy_task("sick", seed=1))
    printed = command("rerun", old)
    assert "Predictions differ." in printed.out
    assert "the code, the train pairs, the dev pairs, the test pairs, the glove vectors" in printed.err
    assert len(records := lab.records()) == 2
    assert records[old] == before


def test_rerun_completes_a_trial_that_ran_out_of_memory(lab, command):
    trial_id = record_full(lab, TrialResult(outcome="out_of_memory"))
    assert "out_of_memory" in command("rerun", trial_id).out
    assert lab.runs() == [(trial_id, "FINISHED")]


def test_dry_run_and_status_write_nothing(lab, command):
    study = lab.study(search={"train.epochs": {"low": 1, "high": 9}}, budget={"trials": 4}, folds=2)
    before = sorted(lab.root.rglob("*"))
    assert "up to 9 more to be chosen" in command("sweep", study, "--dry-run").out
    assert command("status", "study") == ("study: 0 finished, 0 to run, up to 9 more to be chosen\n", "")
    assert [path.name for path in sorted(set(lab.root.rglob("*")) - set(before))] in ([], ["driver.lock"])


def test_status_lists_every_study_with_its_state_or_its_mistake(lab, command):
    assert command("status").out == "No study has run here. Start one: mpsim sweep STUDY.yaml\n"
    record_full(lab)
    assert command("sweep", "study").err == "study: 1 finished, 0 to run\n"
    lab.workspace.params.write_text(lab.workspace.params.read_text().replace("{", '{"studies": ["absent"], ', 1))
    mistake, state = command("status").out.splitlines()
    assert mistake.startswith("absent: ")
    assert state == "study: 1 finished, 0 to run"


def test_clean_deletes_unlisted_weights_only_on_request(lab):
    trial_id = record_full(lab)
    run_sweep(lab.workspace, lab.workspace.studies / "study.yaml")
    for name in (trial_id, "0" * 16, "notes"):
        disk.store_weights(lab.workspace, name, {"weights": b"123"})
    disk.clean(lab.workspace, weights=False)
    assert len(list(lab.workspace.weights.iterdir())) == 3
    disk.clean(lab.workspace, weights=True)
    assert {folder.name for folder in lab.workspace.weights.iterdir()} == {trial_id, "notes"}


def test_clean_spares_other_workspaces_on_a_shared_disk(new_lab, tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CHECKPOINTS", str(tmp_path / "shared"))
    mine, theirs = new_lab().workspace, new_lab().workspace
    for workspace in (mine, theirs):
        disk.checkpoints(workspace).mkdir(parents=True)
    disk.clean(mine, weights=False)
    assert list((tmp_path / "shared").iterdir()) == [disk.checkpoints(theirs)]


def test_clean_tells_a_dead_sweeps_folder_from_a_live_ones(lab):
    with private_folder() as live:
        (dead := live.with_name(f"{live.name}-dead")).mkdir()
        (dead / "locked").touch()
        disk.clean(lab.workspace, weights=False)
        assert (live.exists(), dead.exists()) == (True, False)
    assert not live.exists()


def test_a_cluster_that_is_not_there_is_refused_at_once(lab, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        for value, message in {address: "No Ray cluster answers", f"ray://{address}": "HOST:PORT"}.items():
            monkeypatch.setenv("RAY_ADDRESS", value)
            with pytest.raises(UserError, match=message):
                run_sweep(lab.workspace, lab.study(variants={"full": {}}))
