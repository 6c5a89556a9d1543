"""What the commands do without Ray."""

import shutil
import socket

import made_up
import pytest
from mlflow import MlflowClient

from mpsim.pipeline.cli import app
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.report.build import build_report
from mpsim.pipeline.sweep import disk
from mpsim.pipeline.sweep.clean import clean
from mpsim.pipeline.sweep.driver import run_sweep
from mpsim.pipeline.sweep.lock import driver_lock
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.ray.session import private_folder
from mpsim.pipeline.sweep.schedule import Failure, Schedule
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.runtime import provenance
from mpsim.pipeline.upgrade.workspaces import open_workspace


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


def schedule_of(lab):
    return Schedule(Plan(lab.workspace, lab.workspace.studies / "study.yaml"))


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
    open_workspace(lab.root)  # which notes, once, that a workspace made by hand has today's formats
    before = sorted(lab.root.rglob("*"))
    state = (
        "study: 0 finished, 0 to run, then up to 4 configurations to try and 1 final run of the best configuration\n"
    )
    assert state in command("sweep", study, "--dry-run").out
    assert command("status", "study") == (state, "")
    assert sorted(lab.root.rglob("*")) == before


def test_status_lists_every_study_with_its_state_or_its_mistake(lab, command):
    assert command("status").out == "No study has run here. Start one: mpsim sweep STUDY.yaml\n"
    record_full(lab)
    assert command("sweep", "study").err == "study: 1 finished, 0 to run\n"
    lab.workspace.params.write_text(lab.workspace.params.read_text().replace("{", '{"studies": ["absent"], ', 1))
    mistake, state = command("status").out.splitlines()
    assert mistake.startswith("absent: ")
    assert state == "study: 1 finished, 0 to run"


def test_a_sweep_with_nothing_to_run_imports_no_large_library(lab):
    record_full(lab, TrialResult(outcome="finished"))
    sweep = lab.start("study", ray=True, PYTHONPROFILEIMPORTTIME="1").finish()
    imported = {line.rpartition("|")[2].strip() for line in sweep.log.splitlines()}
    assert imported >= {"numpy", "study: 1 finished, 0 to run"}
    assert not imported & {"ray", "mlflow", "optuna", "pandas", "dvc"}


def test_a_second_file_of_a_studys_name_leaves_its_results(lab, command):
    record_full(lab, TrialResult(outcome="finished"))
    (lab.root / "first").mkdir()
    first = (lab.workspace.studies / "study.yaml").rename(lab.root / "first" / "study.yaml")
    command("sweep", first)
    before = lab.manifest()
    write_text(lab.root / "second" / "study.yaml", first.read_text().replace("full", "other"))
    for flags in ([], ["--dry-run"]):
        with pytest.raises(UserError, match=r"^second/study.yaml: .* belongs to \S+first/study.yaml"):
            command("sweep", "second/study.yaml", *flags)
    assert lab.manifest() == before


def test_a_report_tells_failed_trials_from_lost_runs(lab):
    record_full(lab, TrialResult(outcome="finished"))
    schedule = Schedule(Plan(lab.workspace, lab.study(variants={"full": {}}, seeds=[1, 2])))
    schedule.fail(schedule.start_next(), Failure("no luck"))
    write_text(lab.workspace.manifests / "study.json", schedule.manifest().model_dump_json())
    problem = build_report(lab.workspace, ()).problem
    assert problem.startswith("1 trial of study 'study' failed in its last sweep. To try again, and see why: mpsim")
    assert "MLflow" not in problem


def test_status_needs_no_lock_of_its_own(lab, command):
    record_full(lab, TrialResult(outcome="finished"))
    with driver_lock(lab.workspace, "mpsim sweep study"):
        assert "Running now: mpsim sweep study" in command("status").out
    (lab.workspace.state / "driver.lock").unlink(missing_ok=True)
    before = {path: path.stat().st_mtime_ns for path in lab.root.rglob("*")}
    assert command("status", "study").out.startswith("study: 1 finished, 0 to run")
    assert {path: path.stat().st_mtime_ns for path in lab.root.rglob("*")} == before


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[:50_000], lambda old: old[:8192] + bytes(len(old) - 8192), bytes.swapcase],
    ids=["emptied", "cut short", "zeroed", "garbled"],
)
def test_every_command_names_a_damaged_database(lab, command, damage):
    trial_id = record_full(lab, TrialResult(outcome="finished"))
    write_text(lab.workspace.manifests / "study.json", schedule_of(lab).manifest().model_dump_json())
    disk.store_weights(lab.workspace, "0" * 16, {"weights": b"123"})
    (database := lab.root / "mlflow.db").write_bytes(damage(database.read_bytes()))
    commands = "status", "sweep study", "sweep study --dry-run", "report", "ui", "import mlartifacts", "clean --weights"
    for line in (*commands, f"rerun {trial_id}", f"export {trial_id} --out model"):
        with pytest.raises(UserError, match=r"(?s)mlflow.db is damaged.*\n  mv .*\n  mpsim import \S+mlartifacts$"):
            command(*line.split())


def test_the_remedy_for_a_damaged_database_brings_back_every_trial(lab, command, prepared_lab):
    shutil.rmtree(lab.root / "mlartifacts")
    listed, unlisted = (record_full(lab, TrialResult(outcome="finished"), seed=seed) for seed in (1, 2))
    command("sweep", "study")
    before = lab.records()
    shutil.copy(prepared_lab.root / "mlflow.db", lab.root)  # as good as a new one, which takes seconds
    assert command("import", "mlartifacts").out == "Imported 2 records; 0 already here.\n"
    assert lab.records() == before
    assert Tracker(lab.workspace).studies() == {"study": {listed: "full", unlisted: "unknown"}}


def test_clean_lists_what_it_deletes_and_keeps_the_weights_of_recorded_trials(lab, command):
    current, dropped = (record_full(lab, TrialResult(outcome="finished"), seed=seed) for seed in (1, 2))
    unknown, weights = "0" * 16, lab.workspace.weights
    for name in (current, dropped, unknown, "notes"):
        disk.store_weights(lab.workspace, name, {"weights": bytes(300)})

    def left_by(*flags):
        printed = command("clean", *flags).out.splitlines()
        return {folder.name for folder in weights.iterdir()}, [line for line in printed if str(weights) in line]

    kept = {current, dropped, "notes"}
    assert left_by() == ({*kept, unknown}, [])
    assert left_by("--weights", "--dry-run") == ({*kept, unknown}, [f"Would delete {weights / unknown} (0.4 kB)"])
    assert left_by("--weights") == (kept, [f"Deleting {weights / unknown} (0.4 kB)"])
    assert left_by("--outdated") == (kept, [])  # no manifest, as after an interrupted `dvc repro`
    command("sweep", "study")
    assert "--outdated deletes the 1 that" in command("clean", "--weights").err
    assert left_by("--outdated") == ({current, "notes"}, [f"Deleting {weights / dropped} (0.4 kB)"])


def test_clean_keeps_weights_whose_store_is_elsewhere_until_their_runs_are_deleted(lab, new_lab, command, monkeypatch):
    schedule = Schedule(Plan(lab.workspace, lab.study(variants={"full": {}})))
    job = schedule.start_next()
    schedule.complete(job, made_up.record().model_copy(update={"trial": job.trial}))
    disk.store_weights(lab.workspace, job.id, {"weights": b"123"})
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{(other := new_lab()).root}/mlflow.db")
        record_full(other, TrialResult(outcome="finished"), seed=2)
        command("clean", "--weights", "--outdated")
    (lab.root / "mlflow.db").rename(lab.root / "aside.db")
    command("clean", "--weights", "--outdated")
    assert (lab.workspace.weights / job.id).exists()

    (lab.root / "aside.db").rename(lab.root / "mlflow.db")
    client = MlflowClient(f"sqlite:///{lab.root}/mlflow.db")
    client.delete_experiment(client.get_experiment_by_name("mpsim/study").experiment_id)
    command("clean", "--weights")
    assert not (lab.workspace.weights / job.id).exists()


def test_clean_spares_other_workspaces_on_a_shared_disk(new_lab, tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CHECKPOINTS", str(tmp_path / "shared"))
    mine, theirs = new_lab().workspace, new_lab().workspace
    for workspace in (mine, theirs):
        disk.checkpoints(workspace).mkdir(parents=True)
    clean(mine, print, weights=False, outdated=False, dry_run=False)
    assert list((tmp_path / "shared").iterdir()) == [disk.checkpoints(theirs)]


def test_clean_tells_a_dead_sweeps_folder_from_a_live_ones(command):
    with private_folder() as live:
        (dead := live.with_name(f"{live.name}-dead")).mkdir()
        (dead / "locked").touch()
        command("clean")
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
