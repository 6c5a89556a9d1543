"""The stages `download` and `embeddings` make only what the tasks and the listed studies use."""

import json
import shutil
from pathlib import Path

import pytest
import typer
from lab import Lab

from mpsim.pipeline.cli.stages import stage_study
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.sweep import stages
from mpsim.pipeline.sweep.manifests import read_manifests
from mpsim.pipeline.workspace.inputs import table_inputs
from mpsim.pipeline.workspace.params import load_params, optional_tasks

OWN = {"own": {"folder": "own", "train": "pairs.csv"}}
SHIPPED = read_yaml(PACKAGE_ROOT / "params.yaml")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    shutil.copytree(PACKAGE_ROOT / "sweeps", tmp_path / "sweeps")
    shutil.copy(PACKAGE_ROOT / "dvc.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path)


@pytest.fixture
def made(lab, monkeypatch):
    """Run both stages with this params.yaml, and return the downloads and tables that they would make."""

    def made(content):
        names = set()
        for step in ("fetch", "embed"):
            monkeypatch.setattr(stages, step, lambda workspace, name, params, **options: names.add(name))
        lab.workspace.params.write_text(json.dumps(content))
        params = load_params(lab.workspace.params)
        stages.download_used(lab.workspace, params)
        stages.embed_used(lab.workspace, params)
        return names

    return made


def test_the_shipped_studies_use_every_listed_download_and_nothing_optional(made):
    assert made(SHIPPED) == {*SHIPPED["download"]["names"], "glove", "paragram", "pos", "fasttext"}
    corpora = {Path(task.folder).name for task in optional_tasks().values()}
    assert corpora & set(SHIPPED["download"]["names"]) == {"sick"}
    assert not optional_tasks().keys() & SHIPPED["tasks"].keys()


def test_with_only_the_users_task_no_corpus_is_fetched_and_no_study_of_one_runs(lab, made, monkeypatch):
    assert made(SHIPPED | {"tasks": OWN}) == {"spacy", "glove"}
    monkeypatch.setenv("DVC_STAGE", "../dvc.yaml:sweep@tables")
    assert stage_study() == "sweeps/tables.yaml"
    monkeypatch.setenv("DVC_STAGE", "sweep@semeval")
    with pytest.raises(typer.Exit):
        stage_study()
    assert lab.manifest("semeval").entries == []
    assert read_manifests(lab.workspace.manifests) == []


@pytest.mark.parametrize(
    ("table", "changes", "names"),
    [
        ("learned", {}, {"learned"}),
        ("paragram", {}, {"paragram", "ppdb"}),
        ("paragram", {"embeddings.paragram.url": "paragram"}, {"paragram"}),
        ("glove", {"embeddings.paragram.path": "data/raw/ppdb"}, {"glove", "ppdb"}),  # DVC wants the path to exist
        ("fasttext-50", {"embeddings.fasttext": {"corpus": "data/raw/sts/a.txt", "tasks": None}}, {"fasttext", "sts"}),
        ("glove", {"tasks.own.folder": "./data/raw/msrvid/train"}, {"glove", "msrvid"}),
    ],
)
def test_a_table_is_made_with_what_it_reads(lab, made, table, changes, names):
    lab.study(tasks=["own"], variants={"full": {"set": {"mpcnn.inputs": [table]}}})
    assert made(merge({"tasks": OWN, "studies": ["study"]}, changes)) == names | {"spacy"}


def test_a_stage_of_the_users_gets_what_it_depends_on(lab, made):
    (lab.root / "dvc.yaml").write_text("stages: {mine: {cmd: ls, deps: [data/embeddings/pos/own, data/raw/sick]}}")
    assert made({"tasks": OWN}) == {"spacy", "sick", "pos"}


@pytest.mark.parametrize(
    ("name", "tasks", "message"),
    [
        ("study", ["onw"], "has no task 'onw'"),
        ("study", ["own", "sick"], "has no task 'sick'"),
        ("stdy", ["own"], r"studies: there is no file .*stdy.yaml.*study"),
    ],
)
def test_a_mistake_stops_the_first_stage(lab, made, name, tasks, message):
    lab.study(tasks=tasks, variants={"full": {}})
    with pytest.raises(UserError, match=message):
        made({"tasks": OWN, "studies": [name]})


def test_a_system_whose_edits_dvc_would_miss_is_refused(lab, made):
    params, file = {"tasks": OWN, "studies": ["study"]}, lab.root / "dvc.yaml"
    lab.study(tasks=["own"], variants={"full": {"system": "overlap.py"}})
    shutil.copy(PACKAGE_ROOT / "examples/overlap.py", lab.root)
    with pytest.raises(UserError, match=r"would keep old results after an edit to .*overlap\.py"):
        made(params)
    file.write_text(file.read_text().replace("        - sweeps\n", "        - sweeps\n        - overlap.py\n"))
    assert made(params) == {"spacy"}
    shutil.copy(PACKAGE_ROOT / "dvc.yaml", file)
    (lab.root / "overlap.py").rename(lab.root / "sweeps/overlap.py")
    assert made(params) == {"spacy"}


def test_the_tables_of_other_studies_stay_until_they_are_or_may_be_out_of_date(lab, made, toy_task):
    lab.prepare(toy_task("own"))
    folder = lab.workspace.table_folder("own", "learned")
    record = table_inputs(lab.workspace, load_params(lab.workspace.params), "own", "learned").record()
    record.model_copy(update={"assumed": True}).write(folder)
    assert "learned" in made({"tasks": OWN})
    record.write(folder)
    assert "learned" not in made({"tasks": OWN})
    assert folder.exists()
    made({"tasks": OWN, "embeddings": {"learned": {"dim": 7}}})
    assert not folder.exists()
