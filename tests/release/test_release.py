"""What a user made with the release still works. These tests use only the public surface."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from mpsim.pipeline import UserError, load
from mpsim.pipeline.cli import app

SCORES = json.loads(Path(__file__).with_name("scores.json").read_text("utf-8"))
TOLERANCE = 1e-4
STATES = {
    "systems": "systems: 20 finished, 1 to run",
    "grid": "grid: 9 finished, 0 to run",
    "search": "search: 5 finished, 3 pruned, 0 to run",
}
CORRECTED_TRIAL = "c2f9adcc1659ac18"  # the cross-encoder on sick, whose pairs are longer than the tiny window
KEPT_TRIAL = "790affab54a7b5a6"  # the full model on msrp, from which models/mpcnn was exported


def need_the_extra():
    pytest.importorskip("transformers", reason="needs the extra mpsim[transformers]")


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def run(released, monkeypatch, capsys):
    """Run a command in the released workspace, in this process, and return the lines that it prints."""
    monkeypatch.chdir(released)

    def run(*arguments):
        assert not app([*map(str, arguments)], standalone_mode=False)
        return "".join(capsys.readouterr()).splitlines()

    return run


def test_status_counts_every_released_trial_but_the_corrected_one(run):
    need_the_extra()
    *states, warning = run("status")
    assert states == list(STATES.values())
    assert "Run `mpsim init .`" in warning
    run("init", ".")
    assert not any("mpsim.lock" in line for line in run("status", "grid"))


@pytest.mark.parametrize("study", ["grid", "search"])
def test_a_released_study_resumes_with_nothing_to_train(released, run, study):
    manifest = released / "manifests" / f"{study}.json"
    before, weights = manifest.read_bytes(), contents(released / "weights")
    # Checked first, so that a failure starts no training.
    assert STATES[study] in run("status", study)
    manifest.unlink()
    assert STATES[study] in run("sweep", study)
    assert manifest.read_bytes() == before
    assert contents(released / "weights") == weights


def test_so_does_the_study_of_every_system_without_the_corrected_trial(released, run):
    def trial_ids():
        return {
            entry["trial_id"] for entry in json.loads((released / "manifests/systems.json").read_bytes())["entries"]
        }

    need_the_extra()
    study, before = released / "sweeps" / "systems.yaml", trial_ids()
    study.write_text(study.read_text().replace("cross_encoder, tasks: [sick, ", "cross_encoder, tasks: ["))
    assert "systems: 20 finished, 0 to run" in run("status", "systems")
    assert "systems: 20 finished, 0 to run" in run("sweep", "systems")
    assert trial_ids() == before - {CORRECTED_TRIAL}


@pytest.mark.parametrize("with_journal", [True, False])
def test_the_released_search_keeps_its_points(released, run, with_journal):
    journal = released / ".mpsim" / "searches" / "search.json"
    drawn = [draw["trial_id"] for draw in json.loads(journal.read_bytes())["draws"]]
    if not with_journal:
        journal.unlink()
    lines = run("sweep", "search", "--dry-run")
    assert STATES["search"] in lines
    assert [line.split()[0] for line in lines if line.startswith(tuple(drawn))] == drawn


@pytest.mark.parametrize("folder", SCORES["saved"])
def test_a_released_model_gives_the_released_scores(released, folder):
    if "encoder" in folder:
        need_the_extra()
    model, expected = load((released / folder).rename(released.with_name("moved"))), SCORES["saved"][folder]
    assert model.score(SCORES["pairs"]).tolist() == pytest.approx(expected["scores"], abs=TOLERANCE)
    assert model.threshold == expected["threshold"]


def test_a_released_model_with_altered_weights_is_refused(released):
    folder = released / "models" / "twin_rnn"
    (folder / "weights" / "weights.safetensors").write_bytes(b"altered")
    with pytest.raises(UserError, match=r"weights\.safetensors"):
        load(folder)


def test_the_logged_model_gives_the_released_scores(released, monkeypatch):
    import mlflow.pyfunc
    import pandas as pd

    monkeypatch.chdir(released.parent)
    model = mlflow.pyfunc.load_model(str(released / SCORES["logged"]["folder"]))
    scores = model.predict(pd.DataFrame(SCORES["pairs"], columns=["a", "b"]))
    assert scores.tolist() == pytest.approx(SCORES["logged"]["scores"], abs=TOLERANCE)


@pytest.mark.parametrize("options", [[], ["--from-exports"]], ids=["from the store", "from the exports"])
def test_a_report_gives_the_released_results(released, run, options):
    results = released / "reports" / "results.csv"
    before = results.read_text("utf-8")
    results.unlink()
    run("report", *options)
    assert results.read_text("utf-8") == before


def test_a_released_trial_is_exported_from_its_kept_weights(run, tmp_path):
    lines = run("export", KEPT_TRIAL, "--out", tmp_path / "exported", "--device", "cpu")
    assert f"Using the weights that the sweep kept of trial {KEPT_TRIAL}." in lines
    scores = load(tmp_path / "exported").score(SCORES["pairs"])
    assert scores.tolist() == pytest.approx(SCORES["saved"]["models/mpcnn"]["scores"], abs=TOLERANCE)


def test_the_benchmark_times_a_released_workload(released):
    command = [sys.executable, "-m", "mpsim.model.benchmark", "workload.npz", "--rounds", "1"]
    done = subprocess.run(command, cwd=released, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert figures["train_pairs_per_s"] > 0
    assert figures["score_pairs_per_s"] > 0
