"""The first three stages, from the download to the task that a trial gets."""

import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from mpsim.pipeline.cli import app
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.corpora.download import download, downloaded_model
from mpsim.pipeline.embeddings.settings import STAGES, TABLES
from mpsim.pipeline.trained.benchmark import builtin_task
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.preparation import embed, preprocess
from mpsim.pipeline.workspace.prepared import load_task, load_vectors
from mpsim.pipeline.workspace.scaffold import init_workspace

FASTTEXT = {"dims": [4, 6], "tasks": ["sick", "sts2017"], "epochs": 1, "buckets": 100}


def run_stages(root):
    workspace = Workspace(root)
    workspace.params.write_text(
        json.dumps(
            merge(
                read_yaml(PACKAGE_ROOT / "params.yaml"), {"embeddings.fasttext": FASTTEXT, "download.source": "sample"}
            )
        )
    )
    params = load_params(workspace.params)
    sampled = [name for name, corpus in CORPORA.items() if corpus.sample_title]
    for name in [*sampled, "spacy"]:
        download(name, "sample", workspace.raw)
    for task in params.tasks.keys() & sampled:
        preprocess(workspace, task, params)
    for stage in STAGES:
        embed(workspace, stage, params)
    return workspace


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in (root / "data").rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return run_stages(tmp_path_factory.mktemp("stages"))


def test_a_task_comes_with_tags_and_the_papers_525_dimensions(workspace):
    task = load_task(workspace, "msrp")
    assert task.target.kind == "binary"
    assert task.dev is None
    assert sum(task.tables[name].dim for name in ("glove", "pos", "paragram")) == 525
    assert all(len(sentence.tags) == len(sentence.words) > 0 for sentence in task.test.a)
    assert "model-labelled sample" in task.source
    assert "model-labelled sample" in task.tables["paragram"].source


@pytest.mark.parametrize("name", ["learned", "fasttext-4"])
def test_what_is_learnt_from_text_has_seen_only_the_training_split(workspace, name):
    task = load_task(workspace, "sick")
    seen, tested = ({w.lower() for s in [*pairs.a, *pairs.b] for w in s.words} for pairs in (task.train, task.test))
    assert tested - seen
    assert load_vectors(workspace, "sick", name).table.rows.keys() == seen


@pytest.mark.parametrize("name", ["glove", "paragram"])
def test_the_whole_table_agrees_with_the_tasks_and_knows_more(workspace, name):
    task, whole = load_task(workspace, "msrvid"), load_vectors(workspace, "msrvid", name)
    words = [word for sentence in task.test.a for word in sentence.words]
    assert np.array_equal(whole.table.lookup(words), task.tables[name].lookup(words))
    assert whole.table.rows.keys() > task.tables[name].rows.keys()
    assert (whole.source and whole.source.model) == (downloaded_model(workspace.raw) if name == "glove" else None)


@pytest.mark.slow
def test_another_process_folder_and_cache_give_the_same_bytes(workspace, tmp_path, empty_cache, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    code = f"import pathlib, runpy; runpy.run_path({__file__!r})['run_stages'](pathlib.Path({str(tmp_path)!r}))"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert contents(tmp_path) == contents(workspace.root)


def test_loading_a_task_imports_neither_spacy_nor_torch(workspace):
    code = (
        "import sys; from mpsim.pipeline.workspace.prepared import *; task = load_task(Workspace(Path.cwd()), 'sick');"
        "task.tables['fasttext-4'].lookup(['unheard']); assert 'encoder' in task.tables;"
        "assert not {'spacy', 'torch', 'gensim', 'transformers'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=workspace.root).returncode == 0


def test_missing_outputs_name_the_command_that_makes_them(workspace, tmp_path):
    with pytest.raises(UserError, match="dvc repro"):
        load_task(Workspace(tmp_path), "sick")
    shutil.copytree(workspace.prepared, Workspace(tmp_path).prepared)
    task = load_task(Workspace(tmp_path), "sick")
    with pytest.raises(UserError, match=r"no glove vectors.*`mpsim embed glove`"):
        task.tables["glove"]
    with pytest.raises(UserError, match=r"no fasttext-4 vectors. Add it to embeddings\.fasttext\.tasks"):
        load_task(workspace, "msrp").tables["fasttext-4"]
    with pytest.raises(UserError, match="Did you mean 'sick'"):
        load_task(workspace, "sik")


def test_the_stages_give_an_optional_task_only_the_vectors_that_a_study_gave_it(workspace, tmp_path):
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))
    params = load_params(copy.params)
    shutil.rmtree(copy.prepared)
    for task in ("msrvid", "sick-entailment"):
        shutil.copytree(workspace.prepared / "msrvid", copy.prepared / task)
    made = copy.embeddings / "learned" / "sick-entailment"
    embed(copy, "learned", params)
    assert not made.exists()
    made.mkdir()
    embed(copy, "learned", params)
    assert any(made.iterdir())


def test_a_pickled_task_carries_the_tables_that_were_read_and_needs_no_disk(workspace, tmp_path):
    copy = shutil.copytree(workspace.root, tmp_path / "copy")
    task = load_task(Workspace(copy), "sick")
    digests = task.digests(["fasttext-6"], parse=False, with_test=True)
    shutil.rmtree(copy)
    sent = pickle.loads(pickle.dumps(task))
    assert {name: table.digest for name, table in sent.tables.items()} == {"fasttext-6": digests["fasttext-6"]}


def test_a_built_in_task_is_the_same_without_a_workspace(workspace):
    staged, direct = load_task(workspace, "msrp"), builtin_task("msrp", TABLES, "sample")
    assert direct.digests(TABLES, parse=True, with_test=True) == staged.digests(TABLES, parse=True, with_test=True)


@pytest.mark.parametrize(
    ("name", "sizes"), [("sick", (4500, 500, 4927)), ("msrvid", (750, 0, 750)), ("msrp", (4076, 0, 1725))]
)
@pytest.mark.slow
def test_the_real_corpora_have_their_published_sizes(mirror, name, sizes):
    task = builtin_task(name, tables=())
    assert tuple(len(pairs or ()) for pairs in (task.train, task.dev, task.test)) == sizes
    assert "sample" not in task.source


@pytest.mark.slow
def test_dvc_reruns_only_what_an_own_vector_file_touches(tmp_path):
    def repro():
        command = ["dvc", "repro", "embeddings"]
        printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        return re.findall(r"Running stage '(.*)'", printed)

    workspace = init_workspace(tmp_path)
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "pairs.csv").write_text("a,b,label\n" + "".join(f"a cat {n},a dog,{n}\n" for n in range(20)))
    (tmp_path / "mine.txt").write_text("cat 1 2\n")
    params = read_yaml(workspace.params) | {"tasks": {"pets": {"folder": "own", "train": "pairs.csv"}}}
    params["download"]["source"] = "sample"
    params["embeddings"]["glove"]["path"] = "mine.txt"
    workspace.params.write_text(json.dumps(params))
    assert repro() == ["download", "preprocess@pets", "embeddings"]
    assert [path.name for path in (*workspace.raw.iterdir(), *workspace.embeddings.iterdir())] == ["spacy", "glove"]
    (tmp_path / "mine.txt").write_text("cat 3 4 5\n")
    assert repro() == ["embeddings"]
    assert load_vectors(workspace, "pets", "glove").table.lookup(["cat"]).tolist() == [[3, 4, 5]]


@pytest.mark.parametrize(("command", "meant"), [("download", "sick"), ("preprocess", "sick"), ("embed", "glove")])
def test_a_mistyped_name_gets_a_suggestion(workspace, tmp_path, monkeypatch, command, meant):
    shutil.copy(workspace.params, tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
        app([command, f"{meant}s"], standalone_mode=False)
