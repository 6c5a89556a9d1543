import json
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from made_up import record

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.tracking import Tracker, TrackingError
from mpsim.pipeline.tracking.client import Location, connect
from mpsim.pipeline.tracking.runs import find_runs
from mpsim.pipeline.workspace.paths import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "work")


def client(workspace):
    with connect(Location.of(workspace)) as mlflow:
        return mlflow


def runs(workspace):
    mlflow = client(workspace)
    return mlflow.search_runs([experiment.experiment_id for experiment in mlflow.search_experiments()])


def keep(workspace, *records, study="tables"):
    for one in records:
        Tracker(workspace).record(one, study=study, variant="full")


def test_a_record_comes_back_whole_and_shows_in_mlflow(workspace):
    kept = record(settings={"long": "x" * 7000, "widths": [1, 2]})
    keep(workspace, kept)
    assert Tracker(workspace).read([kept.trial.id, "absent", "o'dd"]) == {kept.trial.id: kept}
    (run,) = runs(workspace)
    assert run.info.status == "FINISHED"
    assert run.info.end_time - run.info.start_time == pytest.approx(12_500, abs=1)
    assert run.data.params["model.widths"] == "[1, 2]"
    assert run.data.metrics["test_pearson"] == 0.8
    shown = {"digest.train": "1111", "mlflow.source.git.commit": "abc123def456", "version.torch": "2.13.0"}
    assert shown.items() <= run.data.tags.items()
    losses = client(workspace).get_metric_history(run.info.run_id, "curve/train_loss")
    assert [(loss.step, loss.value) for loss in losses] == [(1, 1), (2, 1 / 2), (3, 1 / 3)]
    (predictions,) = workspace.root.glob("mlartifacts/**/predictions-test.csv")
    assert predictions.read_text() == "pair,prediction\n1,0.2\n2,0.45\n3,0.7\n"


def test_the_environment_and_mlflows_log_are_left_as_they_were(workspace, monkeypatch, capfd):
    client(workspace)
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    before = dict(os.environ)
    keep(workspace, record())
    assert len(Tracker(workspace).read()) == 1
    assert (dict(os.environ), logging.getLogger("mlflow").level) == (before, logging.INFO)
    assert capfd.readouterr() == ("", "")


def test_reading_creates_nothing(workspace):
    assert Tracker(workspace).read() == Tracker(workspace).read_study("tables") == {}
    Tracker(workspace).flush()
    assert not workspace.root.exists()


def test_a_trial_has_one_run_in_any_number_of_studies(workspace):
    shared, other = record(), record(seed=1)
    keep(workspace, shared, shared, other)
    keep(workspace, shared, study="l'étude `2`")
    assert len(runs(workspace)) == 2
    assert Tracker(workspace).read_study("l'étude `2`") == {shared.trial.id: shared}
    assert len(Tracker(workspace).read_study("tables")) == 2


@pytest.mark.parametrize("outcome", ["pruned", "out_of_memory"])
def test_a_finished_record_supersedes_and_is_never_superseded(workspace, outcome):
    cut_short, finished = record(0.5, outcome=outcome, epochs=1), record(0.8)
    keep(workspace, cut_short)
    assert runs(workspace)[0].info.status in ("KILLED", "FAILED")
    keep(workspace, finished, cut_short, record(0.9))
    assert Tracker(workspace).read() == {finished.trial.id: finished}
    (run,) = runs(workspace)
    assert (run.info.status, run.data.tags["outcome"], run.data.metrics["dev_pearson"]) == ("FINISHED", "finished", 0.8)


def test_the_database_gives_the_runs_that_mlflows_client_does_page_by_page(workspace, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.tracking.runs._PAGE", 4)
    records = {one.trial.id: one for one in (record(seed=seed) for seed in range(11))}
    keep(workspace, *records.values())
    assert Tracker(workspace).read() == records
    records.popitem()
    assert Tracker(workspace).read(records) == records
    client(workspace).delete_run(runs(workspace)[0].info.run_id)
    local = Location.of(workspace)
    through_mlflow = Location(local.folder, remote=local.uri)
    first = next(iter(records))
    for tags, count in [({"trial_id": "*"}, 11), ({"trial_id": first}, 1), ({"trial_id": f"{first[:9]}*"}, 1)]:
        found = [find_runs(local, tags, deleted=deleted) for deleted in (False, True)]
        assert found == [find_runs(through_mlflow, tags, deleted=deleted) for deleted in (False, True)]
        assert sum(map(len, found)) == count


def test_a_local_store_is_read_without_importing_mlflow(workspace):
    keep(workspace, record())
    script = (
        "import sys, pathlib; from mpsim.pipeline.tracking import Tracker; "
        "from mpsim.pipeline.workspace.paths import Workspace; "
        "print(len(Tracker(Workspace(pathlib.Path(sys.argv[1]))).read()), 'mlflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, workspace.root], text=True) == "1 False\n"


def test_find_takes_the_start_of_an_id(workspace):
    first, second = [one for one in (record(seed=seed) for seed in range(99)) if one.trial.id[0] == "a"][:2]
    keep(workspace, first, second)
    assert Tracker(workspace).find(first.trial.id[:8]) == first
    with pytest.raises(UserError, match="Several trials"):
        Tracker(workspace).find("a")
    with pytest.raises(UserError, match="No trial"):
        Tracker(workspace).find("%")


KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
from mlflow import MlflowClient
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

def then_die(method):
    return lambda *arguments, **options: (method(*arguments, **options), os.kill(os.getpid(), signal.SIGKILL))

for step, text in zip(["create_run", "log_batch", "set_terminated"], sys.stdin):
    if os.fork() == 0:
        setattr(MlflowClient, step, then_die(getattr(MlflowClient, step)))
        Tracker(Workspace(Path(sys.argv[1]) / step)).record(Record.model_validate_json(text), study="s", variant="v")
        os._exit(0)
    print(step, os.waitstatus_to_exitcode(os.wait()[1]))
    sys.stdout.flush()
"""


def test_a_write_that_was_killed_is_completed(tmp_path):
    kept = record()
    command = [sys.executable, "-c", KILLED_WRITER, tmp_path]
    done = subprocess.run(command, input=f"{kept.model_dump_json()}\n" * 3, capture_output=True, text=True, check=True)
    deaths = dict(line.split() for line in done.stdout.splitlines())
    assert list(deaths.values()) == [str(-signal.SIGKILL)] * 3
    for step in deaths:
        tracker = Tracker(workspace := Workspace(tmp_path / step))
        assert (tracker.waiting(), tracker.read()) == (1, {kept.trial.id: kept})
        tracker.flush()
        (run,) = runs(workspace)
        assert (tracker.waiting(), tracker.read(), run.info.status) == (0, {kept.trial.id: kept}, "FINISHED")
        assert len(client(workspace).get_metric_history(run.info.run_id, "curve/train_loss")) == 3


def test_two_writers_make_no_duplicates(workspace):
    records = [record(seed=seed) for seed in range(3)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda study: keep(workspace, *records, study=study), "ab"))
    assert len(runs(workspace)) == len(Tracker(workspace).read_study("a")) == 3


def test_a_moved_workspace_reads_and_records(workspace, tmp_path):
    before, after = record(), record(seed=1)
    keep(workspace, before)
    moved = Workspace(workspace.root.rename(tmp_path / "new 100%? é#"))
    keep(moved, after)
    assert Tracker(moved).read() == {before.trial.id: before, after.trial.id: after}
    assert os.listdir(tmp_path) == [moved.root.name]  # noqa: PTH208
    assert str(tmp_path).encode() not in (moved.root / "mlflow.db").read_bytes()


def test_what_was_deleted_counts_as_never_run(workspace):
    kept = record()
    keep(workspace, kept)
    for delete in (
        lambda run: shutil.rmtree(workspace.root / "mlartifacts"),
        lambda run: client(workspace).delete_run(run.info.run_id),
        lambda run: client(workspace).delete_experiment(run.info.experiment_id),
    ):
        delete(runs(workspace)[0])
        assert Tracker(workspace).read() == {}
        keep(workspace, kept)
        assert Tracker(workspace).read() == {kept.trial.id: kept}


def test_a_newer_record_is_refused(workspace):
    keep(workspace, record())
    (file,) = workspace.root.glob("mlartifacts/**/record.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="format 99 needs a newer mpsim"):
        Tracker(workspace).read()


def test_a_damaged_database_is_named_at_once_and_loses_no_result(workspace, capsys):
    workspace.root.mkdir()
    (workspace.root / "mlflow.db").write_text("not a database" * 100)
    keep(workspace, record())
    with pytest.raises(TrackingError, match=r"(?s)mlflow.db is damaged \(file is not a database.* mv .*1 trial"):
        Tracker(workspace).flush()
    assert "Waiting" not in capsys.readouterr().err


def test_a_renamed_experiment_keeps_its_trials_and_other_programs_runs_are_none(lab):
    keep(workspace := lab.workspace, kept := record())
    (run,), mlflow = runs(workspace), client(workspace)
    mlflow.rename_experiment(run.info.experiment_id, "Our best results")
    mlflow.create_run(mlflow.create_experiment("theirs"), tags={"trial_id": "7", "study.name": "theirs"})
    keep(workspace, kept, study="other")
    tracker, found = Tracker(workspace), {kept.trial.id: kept}
    assert tracker.read() == tracker.read(found) == tracker.read_study("tables") == found
    assert tracker.studies() == {"tables": {kept.trial.id: "full"}, "other": {kept.trial.id: "full"}}
    assert len(runs(workspace)) == 2


def test_a_silent_server_is_asked_once_and_results_wait(workspace, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    finished, pruned, other = record(), record(outcome="pruned"), record(seed=1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}")
        tracker = Tracker(workspace)
        for one in (finished, pruned, other):
            tracker.record(one, study="tables", variant="full")
        assert tracker.read_study("tables", strict=False) == {finished.trial.id: finished, other.trial.id: other}
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    with pytest.raises(TrackingError, match="Connection refused"):
        tracker.read()
    with pytest.raises(TrackingError, match=r"2 trial\(s\), safe in") as failure:
        tracker.flush(seconds=0)
    warnings = capsys.readouterr().err
    assert warnings.count("Results wait") == 1
    assert "secret" not in warnings + str(failure.value)
