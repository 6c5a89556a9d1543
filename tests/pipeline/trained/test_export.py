import json
import shutil
from dataclasses import replace

import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors
from tiny_encoder import tiny_encoder

from mpsim.pipeline import UserError, load
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.task import Fold
from mpsim.pipeline.embeddings.settings import STAGES
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.runtime import provenance
from mpsim.pipeline.trial.trial import plan_trial
from mpsim.pipeline.trial.weights import write_checksums
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task
from mpsim.pipeline.workspace.system_copies import keep_copy

pytestmark = pytest.mark.slow

PARAMS = """
download: {source: sample}
tasks: {mine: {folder: ., train: train.csv, test: test.csv, positive: 1}}
embeddings:
  glove: {path: vectors.txt}
  paragram: {path: vectors.txt}
  pos: {dim: 4}
  learned: {dim: 4}
  fasttext: {dims: [4], tasks: null, buckets: 100}
  encoder: {model: encoder}
mpcnn: {inputs: [glove, pos], max_window: 2, per_dimension_filters: 2, hidden_units: 8}
train: {epochs: 2, learning_rate: 0.01}
"""
TEST = [(a, b, int(same > 2)) for a, b, same in overlapping(30, seed=1)]
PAIRS = [row[:2] for row in TEST]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    (root / "params.yaml").write_text(PARAMS)
    write_pairs(root / "train.csv", [(a, b, int(same > 2)) for a, b, same in overlapping(120, seed=0)])
    write_pairs(root / "test.csv", TEST)
    write_vectors(root / "vectors.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSIM_CACHE", str(root / "cache"))
        patch.chdir(root)
        for stage in [("download", "spacy"), ("preprocess", "mine"), *(("embed", vectors) for vectors in STAGES)]:
            run(*stage)
        yield Workspace(root)


def recorded(workspace, seed, keep=False, fold=None, pruned=False, system="mpcnn", overrides=None):
    """Run and record a trial as a sweep would."""
    task, spec = load_task(workspace, "mine"), find_system(system, workspace.root)
    settings = load_params(workspace.params).settings(spec, "mine", overrides)
    trial = plan_trial(spec, settings, task, seed=seed, fold=fold, final=fold is None)
    result, fitted = run_trial(spec.build(settings), trial, task, Runtime())
    record = Record(
        trial=trial,
        result=TrialResult(outcome="pruned") if pruned else result,
        provenance=provenance(spec.build(settings), task, Runtime()),
    )
    Tracker(workspace).record(record, study="study", variant="full")
    if keep:
        (workspace.weights / trial.id).mkdir(parents=True)
        fitted.model.save(workspace.weights / trial.id)
        write_checksums(workspace.weights / trial.id)
    return trial.id, result


def export(trial_id, out):
    return run("export", trial_id, "--out", out, "--device", "cpu", "--threads", 1).err


@pytest.mark.parametrize(
    ("seed", "options", "told"),
    [(0, {"keep": True}, "Using the weights"), (1, {}, "again"), (2, {"pruned": True}, "again")],
)
def test_an_exported_trial_gives_the_trials_scores(workspace, tmp_path, seed, options, told):
    trial_id, result = recorded(workspace, seed, **options)
    assert told in export(trial_id[:8], tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.score(PAIRS) == pytest.approx(result.predictions["test"], abs=1e-5)
    assert (model.threshold, model.positive) == (result.calibration.threshold, "1")
    alike, same = model.score([("cat", "kitten"), ("cat", "cat")])
    assert alike == pytest.approx(same, abs=1e-5)


@pytest.mark.parametrize("name", ["fasttext-4", "encoder"])
def test_an_exported_trial_finds_its_input_outside_the_workspace(workspace, tmp_path, monkeypatch, name):
    if name == "encoder":
        tiny_encoder(workspace.root / "encoder")
    trial_id, result = recorded(workspace, 0, system="cosine", overrides={"cosine.inputs": [name]})
    export(trial_id, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    assert load("model").score(PAIRS) == pytest.approx(result.predictions["test"], abs=1e-5)


def test_a_folds_model_says_so_and_has_no_test_results(workspace, tmp_path):
    trial_id, result = recorded(workspace, 0, keep=True, fold=Fold(index=1, count=3))
    assert "Using the weights" in export(trial_id, tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_text())["history"]["metrics"] == {
        "dev": result.metrics["dev"]
    }
    assert "fold 2 of 3" in (tmp_path / "model" / "README.md").read_text()


def test_a_trial_is_exported_from_stale_data_with_a_warning(workspace, tmp_path, monkeypatch):
    trial_id, _ = recorded(workspace, 9, keep=True)
    monkeypatch.chdir(copy := shutil.copytree(workspace.root, tmp_path / "copy"))
    write_pairs(copy / "test.csv", TEST[1:])
    told = export(trial_id, tmp_path / "model")
    assert "test.csv has changed" in told
    assert "mpsim preprocess mine && mpsim embed glove && mpsim embed pos\n" in told


@pytest.mark.parametrize(
    ("seed", "place"), [(20, "pipeline.systems.word_network.load_file"), (21, "model.training.loop.predict")]
)
def test_weights_are_not_given_up_for_a_lack_of_memory(workspace, tmp_path, monkeypatch, seed, place):
    def full(*_):
        raise RuntimeError("CUDA error: out of memory")

    trial_id, _ = recorded(workspace, seed, keep=True)
    monkeypatch.setattr(f"mpsim.{place}", full)
    monkeypatch.setattr("mpsim.pipeline.trained.export._train_again", lambda *_: pytest.fail("trained again"))
    with pytest.raises(UserError, match="ran out of memory"):
        export(trial_id, tmp_path / "model")


def test_weights_that_score_otherwise_are_not_trusted(workspace, tmp_path):
    (trial_id, result), (other, _) = recorded(workspace, 3), recorded(workspace, 4, keep=True)
    shutil.copytree(workspace.weights / other, workspace.weights / trial_id)
    assert "no longer give the recorded scores" in export(trial_id, tmp_path / "model")
    assert load(tmp_path / "model").score(PAIRS) == pytest.approx(result.predictions["test"], abs=1e-5)


def test_kept_weights_with_a_changed_byte_are_not_trusted_though_they_score_alike(workspace, tmp_path):
    trial_id, _ = recorded(workspace, 8, keep=True)
    files = {file.name: file.read_bytes() for file in (workspace.weights / trial_id).iterdir()}
    assert "Using the weights" in export(trial_id, tmp_path / "whole")
    altered = bytearray(files["weights.safetensors"])
    altered[-4] ^= 1  # the last float's lowest bit
    (workspace.weights / trial_id / "weights.safetensors").write_bytes(altered)
    assert "weights.safetensors is missing or altered" in export(trial_id, tmp_path / "model")
    assert (tmp_path / "model/weights/weights.safetensors").read_bytes() == files["weights.safetensors"]


def test_after_a_change_of_code_only_kept_weights_are_still_that_trial(workspace, tmp_path, monkeypatch):
    (kept, _), (lost, _) = recorded(workspace, 5, keep=True), recorded(workspace, 6)
    monkeypatch.setattr("mpsim.pipeline.systems.mpcnn.MPCNNSystem.version", "another")
    assert "Using the weights" in export(kept, tmp_path / "kept")
    with pytest.raises(UserError, match=f"recorded: the code.*mpsim rerun {lost}"):
        export(lost, tmp_path / "lost")
    assert not (tmp_path / "lost").exists()


def test_changed_pairs_and_unknown_ids_are_refused(workspace, tmp_path, monkeypatch):
    trial_id, _ = recorded(workspace, 7, keep=True)
    task = load_task(workspace, "mine")
    changed = replace(task, train=task.train.take(range(100)))
    monkeypatch.setattr("mpsim.pipeline.trained.export.load_task", lambda *_: changed)
    with pytest.raises(UserError, match="the train pairs"):
        export(trial_id, tmp_path / "model")
    with pytest.raises(UserError, match="No trial 'xyz'"):
        export("xyz", tmp_path / "model")


def test_a_model_keeps_the_positive_label_that_its_task_was_prepared_with(workspace, tmp_path):
    trial_id, _ = recorded(workspace, seed=31, keep=True)
    try:
        workspace.params.write_text(PARAMS.replace("positive: 1", "positive: 0"))
        export(trial_id, tmp_path / "model")
    finally:
        workspace.params.write_text(PARAMS)
    assert load(tmp_path / "model").positive == "1"


def test_kept_weights_that_lack_something_never_become_a_model(workspace, tmp_path):
    source = (PACKAGE_ROOT / "tests/release/systems/network.py").read_text()
    source = source.replace("__init__()", "__init__()\n        self.shift = torch.randn(dim)")
    (file := tmp_path / "forgetful.py").write_text(source.replace(".abs()", ".abs() + self.shift"))
    keep_copy(workspace, find_system(str(file), tmp_path))
    trial_id, _ = recorded(workspace, seed=32, keep=True, system=str(file))
    with pytest.raises(UserError, match="gives other scores once it is loaded"):
        export(trial_id, tmp_path / "model")
    assert not (tmp_path / "model").exists()
