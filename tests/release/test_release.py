"""The studies and records that a user made with a release still count. These tests use only the public surface."""

import json
import subprocess
import sys

import pytest

import mpsim

BOTH = pytest.mark.parametrize("release", ["fa6b8db", "11d36a2"])
# The studies of which every recorded trial is sound.
SOUND = {
    ("fa6b8db", "grid"): "grid: 9 finished, 0 to run",
    ("fa6b8db", "search"): "search: 5 finished, 3 pruned, 0 to run",
    ("11d36a2", "grid"): "grid: 5 finished, 0 to run",
    ("11d36a2", "search"): "search: 4 finished, 4 pruned, 0 to run",
    ("11d36a2", "own"): "own: 4 finished, 0 to run",
}
# The trials of the study `systems` that must run again, by variant and task. The tiny encoder's window is short, so
# these met the faults in reading long texts. A user's own system runs again too: it could read the test labels.
WRONG = {
    "fa6b8db": {("cross-encoder", "sick")},
    "11d36a2": {("cross-encoder", "sick"), ("bi-encoder", "sick"), ("cosine-encoder", "sick"), ("overlap", "sick")},
}


def entries(root, study):
    return json.loads((root / "manifests" / f"{study}.json").read_bytes())["entries"]


def trial_ids(root, study):
    return {(entry["variant"], entry["task"]): entry["trial_id"] for entry in entries(root, study)}


def records(root):
    return {file: file.read_bytes() for file in root.glob("mlartifacts/*/*/artifacts/record.json")}


def weights(root):
    return {file: file.read_bytes() for file in root.glob("weights/*/[!.]*")}


@pytest.mark.parametrize(("release", "study"), SOUND)
def test_a_released_study_resumes_with_nothing_to_train(release, study, released, run):
    listed, kept = entries(released, study), weights(released)
    assert SOUND[release, study] in run("status", study)  # checked first, so that a failure starts no training
    (released / "manifests" / f"{study}.json").unlink()
    assert SOUND[release, study] in run("sweep", study)
    assert entries(released, study) == listed
    assert weights(released) == kept


@pytest.mark.slow
@BOTH
def test_of_every_systems_trials_only_the_wrong_ones_run_again(release, released, run):
    old_ids, old_records, wrong = trial_ids(released, "systems"), records(released), WRONG[release]
    lines = run("sweep", "systems", "--in-process")
    assert f"systems: {len(old_ids) - len(wrong)} finished, {len(wrong)} to run" in lines

    new_ids, new_records = trial_ids(released, "systems"), records(released)
    assert {key for key in new_ids if new_ids[key] != old_ids[key]} == wrong
    assert old_records.items() <= new_records.items()
    added = {json.loads(new_records[file])["trial"]["id"] for file in new_records.keys() - old_records.keys()}
    assert added == {new_ids[key] for key in wrong}
    assert f"systems: {len(old_ids)} finished, 0 to run" in run("status", "systems")


@BOTH
def test_a_wrong_trial_does_not_become_a_model(released, run):
    with pytest.raises(mpsim.UserError, match="corrects this result"):
        run("export", trial_ids(released, "systems")["cross-encoder", "sick"], "--out", "exported")


@pytest.mark.parametrize("release", ["11d36a2"])
def test_the_parts_of_a_released_study_count_towards_the_whole(run):
    assert "parts: 3 finished, 5 to run" in run("status", "parts")


@BOTH
@pytest.mark.parametrize("with_journal", [True, False])
def test_a_released_search_keeps_its_points(release, released, run, with_journal):
    journal = released / ".mpsim" / "searches" / "search.json"
    drawn = [draw["trial_id"] for draw in json.loads(journal.read_bytes())["draws"]]
    if not with_journal:
        journal.unlink()
    lines = run("sweep", "search", "--dry-run")
    assert SOUND[release, "search"] in lines
    assert [line.split()[0] for line in lines if line.startswith(tuple(drawn))] == drawn


@BOTH
@pytest.mark.parametrize("options", [[], ["--from-exports"]], ids=["from the store", "from the exports"])
def test_a_report_gives_the_released_results(released, run, options):
    results = released / "reports" / "results.csv"
    before = results.read_text("utf-8")
    results.unlink()
    run("report", *options)
    assert results.read_text("utf-8") == before


@BOTH
def test_reading_released_records_rewrites_none(released):
    stored = records(released)
    trials = mpsim.trials(released, include_outdated=True)
    assert set(trials["trial_id"]) >= {entry["trial_id"] for entry in entries(released, "systems")}
    assert stored
    assert records(released) == stored


def test_the_benchmark_times_a_released_workload(released):
    command = [sys.executable, "-m", "mpsim.model.benchmark", "workload.npz", "--rounds", "1"]
    done = subprocess.run(command, cwd=released, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert figures["train_pairs_per_s"] > 0
    assert figures["score_pairs_per_s"] > 0
