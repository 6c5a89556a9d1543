"""`dvc repro` does the work of only those stages that the tasks and studies use."""

import json
import shutil
from pathlib import Path

import pytest
from lab import Lab

from mpsim.pipeline.cli.dvc_stage import skip_if_unused
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.embeddings.settings import EmbeddingSettings
from mpsim.pipeline.embeddings.table import save_table
from mpsim.pipeline.report.exports import read_manifests
from mpsim.pipeline.sweep.needs import write_needs
from mpsim.pipeline.workspace.inputs import table_inputs
from mpsim.pipeline.workspace.params import optional_tasks

OWN = {"own": {"folder": "own", "train": "pairs.csv"}}
SHIPPED = read_yaml(PACKAGE_ROOT / "params.yaml")
ALWAYS = {"download@spacy", "sweep@study"}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    shutil.copytree(PACKAGE_ROOT / "sweeps", tmp_path / "sweeps")
    shutil.copy(PACKAGE_ROOT / "dvc.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path)


@pytest.fixture
def skips(monkeypatch):
    def skips(stage):
        monkeypatch.setenv("DVC_STAGE", stage)
        return skip_if_unused()

    return skips


@pytest.fixture
def used(lab, skips):
    def used(params):
        lab.workspace.params.write_text(json.dumps(params))
        write_needs(lab.workspace)
        return {file.name for file in lab.workspace.needs.iterdir() if not skips(file.name)}

    return used


def test_the_shipped_studies_use_every_stage_but_one(lab, used):
    stages = used(SHIPPED)
    assert {file.name for file in lab.workspace.needs.iterdir()} - stages == {"embeddings@learned"}


def test_no_stage_fetches_or_runs_what_is_optional(used):
    items = {stage.partition("@")[2] for stage in used(SHIPPED)}
    corpora = {Path(task.folder).name for task in optional_tasks().values()} - {"sick"}
    assert corpora == {"trecqa", "wikiqa", "sts-original"}
    assert not items & {*corpora, "answer-selection", "answer-encoders", "entailment", "languages"}
    assert not optional_tasks().keys() & SHIPPED["tasks"].keys()


def test_with_only_the_users_task_the_other_stages_leave_empty_outputs(lab, used, skips):
    assert used(SHIPPED | {"tasks": OWN}) == {"download@spacy", "embeddings@glove", "sweep@tables", "sweep@systems"}
    assert [*(lab.workspace.raw / "sick").iterdir(), *(lab.workspace.embeddings / "pos").iterdir()] == []
    assert lab.manifest("semeval").entries == []
    assert read_manifests(lab.workspace.manifests) == []
    assert skips("../dvc.yaml:download@sick")
    assert not any(map(skips, ["preprocess@own", "report", "mine@sick"]))


@pytest.mark.parametrize(
    ("inputs", "changes", "stages"),
    [
        ("learned", {}, {"embeddings@learned"}),
        ("paragram", {}, {"embeddings@paragram", "embeddings@glove", "download@ppdb"}),
        ("paragram", {"embeddings.paragram.url": "paragram"}, {"embeddings@paragram"}),
        ("fasttext-50", {"embeddings.fasttext.corpus": "data/raw/sts/a.txt"}, {"embeddings@fasttext", "download@sts"}),
        ("glove", {"tasks.own.folder": "./data/raw/msrvid/train"}, {"embeddings@glove", "download@msrvid"}),
    ],
)
def test_a_table_is_made_with_what_it_reads(lab, used, inputs, changes, stages):
    lab.study(tasks=["own"], variants={"full": {"set": {"mpcnn.inputs": [inputs]}}})
    assert used(merge({"tasks": OWN, "studies": ["study"]}, changes)) == stages | ALWAYS


def test_a_stage_of_the_users_keeps_what_it_depends_on(lab, used):
    (lab.root / "dvc.yaml").write_text("stages: {mine: {cmd: ls, deps: [data/embeddings/pos/own, data/raw/sick]}}")
    assert used({"tasks": OWN}) == {"download@spacy", "download@sick", "embeddings@pos"}


@pytest.mark.parametrize(
    ("name", "tasks", "message"),
    [
        ("study", ["onw"], "has no task 'onw'"),
        ("study", ["own", "sick"], "has no task 'sick'"),
        ("stdy", ["own"], r"studies: there is no file .*stdy.yaml.*study"),
    ],
)
def test_a_mistake_stops_the_first_stage(lab, used, name, tasks, message):
    lab.study(tasks=tasks, variants={"full": {}})
    with pytest.raises(UserError, match=message):
        used({"tasks": OWN, "studies": [name]})


def test_a_system_whose_edits_dvc_would_miss_is_refused(lab, used):
    params, stages = {"tasks": OWN, "studies": ["study"]}, lab.root / "dvc.yaml"
    lab.study(tasks=["own"], variants={"full": {"system": "overlap.py"}})
    shutil.copy(PACKAGE_ROOT / "examples/overlap.py", lab.root)
    with pytest.raises(UserError, match=r"would keep old results after an edit to .*overlap\.py"):
        used(params)
    stages.write_text(stages.read_text().replace("        - sweeps\n", "        - sweeps\n        - overlap.py\n"))
    assert "sweep@study" in used(params)
    shutil.copy(PACKAGE_ROOT / "dvc.yaml", stages)
    (lab.root / "overlap.py").rename(lab.root / "sweeps/overlap.py")
    assert "sweep@study" in used(params)


def test_a_table_that_cannot_tell_when_it_is_stale_is_made_again(lab, used, toy_task):
    lab.prepare(toy_task("own"))
    folder = lab.workspace.embeddings / "learned" / "own"
    assert "embeddings@learned" in used({"tasks": OWN})
    table_inputs(lab.workspace, "learned", "own", EmbeddingSettings(), "public").record().write(folder)
    assert "embeddings@learned" not in used({"tasks": OWN})
    save_table(toy_task("own").tables["glove"].subset([]), folder)  # as the first release would, beside the record
    assert "embeddings@learned" in used({"tasks": OWN})


def test_an_unused_stage_keeps_the_tables_of_other_studies_until_they_are_stale(lab, used, toy_task):
    lab.prepare(toy_task("own"))
    folder = lab.workspace.embeddings / "learned" / "own"
    table_inputs(lab.workspace, "learned", "own", EmbeddingSettings(), "public").record().write(folder)
    used({"tasks": OWN})
    assert (folder / "inputs.json").exists()
    used({"tasks": OWN, "embeddings": {"learned": {"dim": 7}}})
    assert not folder.exists()
