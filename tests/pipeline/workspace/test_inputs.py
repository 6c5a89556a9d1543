"""Prepared data that no longer fits params.yaml or the files that it names."""

import json
import os
import shlex
import shutil

import pytest

from mpsim.pipeline.cli import app
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.data.task import load_splits
from mpsim.pipeline.embeddings.settings import STAGES
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.study import InlineStudy
from mpsim.pipeline.workspace.inputs import refuse_stale
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.preparation import Preparation

PAIRS = "a,b,label\n" + "".join(f"a cat sat {n},a dog ran,{n % 6}\n" for n in range(12))
FILES = {
    "own/train-1.csv": PAIRS,
    "own/x.csv": PAIRS,
    "own/y.csv": PAIRS,
    "sts/STS.input.x.txt": "a cat sat\ta dog ran\n" * 6,
    "sts/STS.gs.x.txt": "0\n1\n2\n3\n4\n5\n",
    "vectors.txt": "cat 1 2\ndog 3 4\nman 1 0\nguy 0 1\n",
    "corpus.txt": "a cat sat on a dog\n" * 5,
}
PARAMS = {
    "download.source": "sample",
    "tasks.pets": {"folder": "own", "train": "train-*.csv", "test": {"x": "x.csv", "y": "y.csv"}, "holdout": 0.25},
    "tasks.sts": {"folder": "sts", "train": "STS.input.x.txt", "holdout": 0},
    "embeddings": {
        "glove.path": "vectors.txt",
        "paragram": {"dim": 2, "epochs": 1},
        "pos.dim": 2,
        "learned.dim": 2,
        "fasttext": {"dims": [2], "tasks": ["pets"], "buckets": 10, "corpus": "corpus.txt"},
    },
}
TABLES = ["glove", "paragram", "pos", "learned", "fasttext-2"]
PETS = {("pets", table) for table in [None, *TABLES]}
STS = {("sts", table) for table in [None, *TABLES[:-1]]}


def run(*arguments):
    assert not app(list(arguments), standalone_mode=False)


def configure(changes=None):
    write_text(Workspace.at().params, json.dumps(merge(PARAMS, changes or {})))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("prepared")
    for name, text in (FILES | {"params.yaml": json.dumps(merge(PARAMS))}).items():
        write_text(root / name, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        for stage in [("download", "spacy"), ("preprocess", "pets"), ("preprocess", "sts")]:
            run(*stage)
        for stage in STAGES:
            run("embed", stage)
    return root


@pytest.fixture
def workspace(prepared, tmp_path, monkeypatch):
    """A copy elsewhere, with new times on every file."""
    monkeypatch.chdir(root := shutil.copytree(prepared, tmp_path / "moved", copy_function=shutil.copyfile))
    return Workspace(root)


def waiting(workspace):
    """The tasks and tables that are missing or out of date, and the messages about them."""
    params, found, messages = load_params(workspace.params), set(), []
    for task, table in PETS | STS:
        try:
            if Preparation(workspace, params, {task: [table]}):
                found.add((task, table))
        except UserError as error:
            found.add((task, table))
            messages.append(str(error))
    return found, " ".join(messages)


def study(workspace, **keys):
    kind = {} if "grid" in keys else {"variants": {"full": {}}}
    return InlineStudy.of({"tasks": ["pets"], "system": "cosine"} | kind | keys, workspace.root)


def of_both(*tables):
    return {(task, table) for task in ("pets", "sts") for table in tables}


def test_a_moved_workspace_is_up_to_date_and_its_records_hold_no_path(workspace, prepared):
    assert waiting(workspace) == (set(), "")
    records = [file.read_text() for file in workspace.root.rglob("inputs.json")]
    assert len(records) == len(PETS | STS) + 1  # the download of spaCy has one too
    assert not [text for text in records if prepared.name + os.sep in text]


@pytest.mark.parametrize(
    ("name", "text", "stale", "said"),
    [
        ("own/train-1.csv", PAIRS.replace(",5", ",4"), PETS, "train-1.csv has changed"),
        ("own/y.csv", PAIRS + "a,b,1\n", PETS, "y.csv has changed"),
        ("own/train-2.csv", PAIRS, PETS, "train-2.csv is new among its files"),
        ("own/notes.txt", "not read", set(), ""),
        ("sts/STS.gs.x.txt", "5\n1\n2\n3\n4\n0\n", STS, "STS.gs.x.txt has changed"),
        (
            "vectors.txt",
            FILES["vectors.txt"].replace("4", "5"),
            of_both("glove", "paragram"),
            "vectors.txt has changed",
        ),
        ("corpus.txt", "other text\n", {("pets", "fasttext-2")}, "corpus.txt has changed"),
    ],
)
def test_an_edited_file_makes_stale_what_was_made_from_it(workspace, name, text, stale, said):
    write_text(workspace.root / name, text)
    found, changes = waiting(workspace)
    assert found == stale
    assert said in changes


@pytest.mark.parametrize(
    ("edit", "stale", "said"),
    [
        ({"tasks.pets.holdout": 0.5}, PETS, "tasks.pets.holdout has changed from 0.25 to 0.5"),
        ({"tasks.sts.range": [0, 9]}, STS, "tasks.sts.range has changed from its default to [0.0, 9.0]"),
        ({"tasks.pets.test": "x.csv"}, PETS, "y.csv is no longer among its files"),
        ({"embeddings.pos.seed": 1}, of_both("pos"), "embeddings.pos.seed"),
        ({"embeddings.glove.path": "data/raw/spacy"}, of_both("glove", "paragram"), '"vectors.txt" to its default'),
        ({"download.source": "public"}, PETS | STS, 'download.source has changed from "sample" to "public"'),
        ({"embeddings.paragram.path": "data/raw/ppdb"}, set(), ""),
        ({"embeddings.fasttext.dims": [2, 3], "embeddings.pos.window": 5, "train.epochs": 1}, set(), ""),
    ],
)
def test_a_changed_setting_makes_stale_what_it_decides(workspace, edit, stale, said):
    configure(edit)
    found, changes = waiting(workspace)
    assert found == stale
    assert said in changes


def test_absent_raw_files_are_no_change_and_hide_none(workspace):
    for name in FILES.keys() - {"own/x.csv"}:
        (workspace.root / name).unlink()
    shutil.rmtree(workspace.raw)
    assert waiting(workspace) == (set(), "")
    write_text(workspace.root / "own/x.csv", PAIRS * 2)
    assert waiting(workspace)[0] == PETS


def test_what_is_missing_is_pending_too(workspace):
    shutil.rmtree(workspace.prepared / "sts")
    shutil.rmtree(workspace.embeddings / "pos")
    reads = {"pets": ["glove", "pos", "encoder"], "sts": ["glove"]}
    missing = Preparation(workspace, load_params(workspace.params), reads)
    assert (missing.tasks, missing.tables) == (["sts"], {"pos": ["pets"], "glove": ["sts"]})


def test_a_study_is_refused_until_the_printed_commands_have_run(workspace):
    (before,) = Plan(workspace, study(workspace)).variant_jobs()
    write_text(workspace.root / "own/train-2.csv", PAIRS)
    with pytest.raises(UserError, match=r"pets: .*train-2.csv is new among its files") as refusal:
        Plan(workspace, study(workspace)).prepare()
    first, second = str(refusal.value).splitlines()[-1].split(" && ")
    run(*shlex.split(first)[1:])
    with pytest.raises(UserError, match=r"glove for pets: .*task.json has changed\n.*\n  mpsim embed glove$"):
        Plan(workspace, study(workspace)).prepare()
    run(*shlex.split(second)[1:])
    (after,) = Plan(workspace, study(workspace)).variant_jobs()
    assert after.id != before.id
    task = load_splits(workspace.prepared / "pets")
    assert len(task.train) + len(task.dev) == 24


def test_a_study_minds_only_what_it_reads(workspace):
    configure({"tasks.sts.holdout": 0.5, "embeddings.learned.seed": 1})
    assert len(Plan(workspace, study(workspace)).variant_jobs()) == 1
    grid = study(workspace, grid={"cosine.inputs": [["paragram"], ["learned"]]})
    assert Plan(workspace, grid).reads == {"pets": {"paragram", "learned"}}
    with pytest.raises(UserError, match=r"learned for pets: embeddings.learned.seed"):
        Plan(workspace, grid).prepare()


def test_a_requirement_is_not_met_by_params_alone(workspace):
    configure({"embeddings.paragram.path": "vectors.txt"})
    keys = {"requires": {"embeddings.paragram": "file"}, "set": {"cosine.inputs": ["paragram"]}}
    with pytest.raises(UserError, match=r"(?s)embeddings.paragram.path has changed.*mpsim embed paragram"):
        Plan(workspace, study(workspace, **keys)).prepare()


def test_an_edit_among_the_downloads_is_not_sent_to_dvc_to_be_undone(workspace):
    shutil.copytree(workspace.root / "own", workspace.raw / "own")
    configure({"tasks.pets.folder": "data/raw/own"})
    run("preprocess", "pets")
    write_text(workspace.raw / "own" / "x.csv", PAIRS + "a cat,a dog,1\n")
    with pytest.raises(UserError, match=r"`dvc repro` would undo your edit.*\n  mpsim preprocess pets$"):
        refuse_stale(workspace, load_params(workspace.params), {"pets": ()})


def test_a_sweep_prepares_just_what_it_reads_as_the_stages_do(workspace, prepared):
    shutil.rmtree(workspace.root / "data")
    keys = study(workspace, set={"cosine.inputs": ["glove", "learned", "fasttext-2"]})
    Plan(workspace, keys).preparation.run()
    made = {file.relative_to(workspace.root): file.read_bytes() for file in workspace.root.glob("data/**/*.*")}
    assert made == {file: (prepared / file).read_bytes() for file in made}
    assert waiting(workspace)[0] == STS | {("pets", "paragram"), ("pets", "pos")}
    write_text(workspace.root / "own/train-2.csv", PAIRS)
    with pytest.raises(UserError, match="out of date"):
        Plan(workspace, keys).prepare()


def test_a_study_whose_inputs_cannot_read_its_task_is_refused(workspace):
    write_text(workspace.root / "own/train-1.csv", PAIRS.replace("a cat sat", "кошка сидела"))
    run("preprocess", "pets")
    run("embed", "glove")
    with pytest.raises(UserError, match=r"on pets: cosine can't read these pairs.*multilingual"):
        Plan(workspace, study(workspace)).prepare()
