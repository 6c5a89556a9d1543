"""`mpsim init` on new folders, and on clones of the first release."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mpsim.pipeline.cli import app
from mpsim.pipeline.cli.stages import stage_item
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.core.yaml_reader import parse_yaml, read_yaml
from mpsim.pipeline.upgrade.workspaces import open_workspace
from mpsim.pipeline.workspace.dvc_files import DVC_FILES, shipped_stages
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.scaffold import init_workspace

RELEASED = Path(__file__).with_name("released")  # named .txt, or DVC would take them for stages of this repository
STALE_LOCK = "format: 2\ncode: '0123456789abcdef'\n"
OWN_STAGES = """\
stages:
  # My own analysis
  mine:
    cmd: "python pipeline/mine.py"
    deps: [pipeline/mine.py, pipeline/trial/task.py, model/mine.pt, manifests]
    outs: [mine.txt]
"""


def init(folder):
    app(["init", str(folder)], standalone_mode=False)


def contents(root):
    files = (
        file for file in root.rglob("*") if file.is_file() and not {"tmp", ".mpsim"} & set(file.relative_to(root).parts)
    )
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


def dependencies(file):
    return {name: stage.get("do", stage)["deps"] for name, stage in read_yaml(file)["stages"].items()}


@pytest.fixture
def clone(tmp_path):
    """The workspace files of a clone of the first release, without git."""
    for name in DVC_FILES:
        write_text(tmp_path / name, (RELEASED / f"{name}.txt").read_text())
    for name in ("params.yaml", ".gitignore", ".dvc/config", "sweeps/tables.yaml"):
        write_text(tmp_path / name, (PACKAGE_ROOT / name).read_text())
    (tmp_path / "reports").mkdir()
    return tmp_path


@pytest.mark.slow
def test_a_new_workspace_has_the_checkouts_stages_and_sends_no_analytics(tmp_path, monkeypatch):
    run, variables = subprocess.run, []
    monkeypatch.delenv("DVC_NO_ANALYTICS")
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: (variables.append(k.get("env")), run(*a, **k))[1])
    workspace = init_workspace(tmp_path)
    assert variables[0]["DVC_NO_ANALYTICS"] == "1"
    stages = dependencies(tmp_path / "dvc.yaml")
    assert stages.keys() == dependencies(PACKAGE_ROOT / "dvc.yaml").keys()
    assert stages["report"] == ["manifests", "mpsim.lock"]
    assert "mpsim.lock" in dependencies(tmp_path / "optional" / "dvc.yaml")["transformers"]
    assert load_params(workspace.params) == load_params(PACKAGE_ROOT / "params.yaml")
    assert "analytics = false" in (tmp_path / ".dvc" / "config").read_text().lower()
    with pytest.raises(UserError, match="for real corpora"):
        init_workspace(tmp_path, demo=True)


@pytest.mark.parametrize("lock", [STALE_LOCK, "<<<<<<< a conflict"])
@pytest.mark.parametrize("source", ["public", "sample"])
def test_a_stale_lock_gets_a_warning_until_init_renews_it(tmp_path, monkeypatch, capsys, source, lock):
    own = {
        "params.yaml": f"download: {{source: {source}}}\n",
        "dvc.yaml": shipped_stages("dvc.yaml").replace("stages:\n", "stages:\n  mine: {cmd: ls, deps: [model]}\n"),
        "sweeps/tables.yaml": "variants: {mine: {}}\n",
    }
    for name, text in (own | {"mpsim.lock": lock, ".dvc/config": ""}).items():
        write_text(tmp_path / name, text)
    monkeypatch.chdir(tmp_path)
    open_workspace()
    assert "Run `mpsim init .`" in capsys.readouterr().err

    init_workspace(Path())
    assert {name: (tmp_path / name).read_text() for name in own} == own
    assert (tmp_path / "sweeps" / "sick-grid.yaml").exists()
    assert (tmp_path / "sweeps" / "semeval.yaml").exists() == (source == "public")
    capsys.readouterr()
    open_workspace()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("with_old_source", [False, True])
def test_a_clone_gets_the_stages_of_a_new_workspace(clone, with_old_source, capsys):
    for name in ("model/files.py", "pipeline/data/x.py") if with_old_source else ():
        write_text(clone / name, "")
    init(clone)
    for name in DVC_FILES:
        assert read_yaml(clone / name) == parse_yaml(shipped_stages(name), name)
    assert "Kept your" not in capsys.readouterr().err
    updated = contents(clone)
    init(clone)
    assert contents(clone) == updated


def edit_stages(clone):
    text = (clone / "dvc.yaml").read_text().replace("stages:\n", OWN_STAGES)
    text = text.replace("      - manifests\n", "      - manifests\n      - pipeline/mine.py  # my hook\n")
    write_text(clone / "dvc.yaml", text.replace("cmd: mpsim report", "cmd: nice mpsim report"))
    write_text(clone / "pipeline" / "mine.py", "")
    return (clone / "dvc.yaml").read_text()


def test_a_clone_keeps_the_users_edits_and_stages(clone):
    edited = edit_stages(clone)
    init(clone)
    stages, text = dependencies(clone / "dvc.yaml"), (clone / "dvc.yaml").read_text()
    assert stages["mine"] == ["pipeline/mine.py", "mpsim.lock", "model/mine.pt", "manifests"]
    assert stages["report"] == ["manifests", "pipeline/mine.py", "mpsim.lock"]
    for kept in ("# My own analysis", '"python pipeline/mine.py"', "# my hook", "nice mpsim report", "# Cheap to run"):
        assert kept in text
    assert [backup.read_text() for backup in clone.glob("dvc.yaml.*.bak")] == [edited]


def commands(file):
    return {name: stage.get("do", stage)["cmd"] for name, stage in read_yaml(file)["stages"].items()}


def test_no_shipped_command_holds_a_value_of_the_users():
    assert not [cmd for file in DVC_FILES for cmd in commands(PACKAGE_ROOT / file).values() if "${" in str(cmd)]


@pytest.mark.slow
def test_names_pass_dvcs_shell_as_text_in_an_updated_copy_of_a_clone(clone, monkeypatch):
    names = ["my study", 'it\'s "x"', "$(touch ran)", "`touch ran`", "a; touch ran", "-x", "*"]
    write_text(clone / "params.yaml", json.dumps(read_yaml(clone / "params.yaml") | {"studies": names}))
    # A stand-in for mpsim, which would take seconds to start: it keeps what the stage tells it.
    write_text(clone / "bin/mpsim", '#!/bin/sh\nprintf "%s\\n" "$* $DVC_STAGE" > "manifests/${DVC_STAGE#*@}.json"\n')
    (clone / "bin/mpsim").chmod(0o755)
    monkeypatch.setenv("PATH", str(clone / "bin"), prepend=":")
    for folder in ("data/prepared", "data/embeddings", "manifests"):
        (clone / folder).mkdir(parents=True)
    init(clone)
    subprocess.run([sys.executable, "-m", "dvc", "repro", "--single-item", "sweep"], cwd=clone, check=True)
    assert not (clone / "ran").exists()
    for name in names:
        command, stage = (clone / "manifests" / f"{name}.json").read_text().rstrip("\n").split(" ", 1)
        monkeypatch.setenv("DVC_STAGE", stage)
        assert (command, stage_item()) == ("sweep", name)


@pytest.fixture
def checkout(clone, monkeypatch):
    """A clone that is the running mpsim."""
    for folder in ("model", "pipeline"):
        shutil.copytree(PACKAGE_ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    (clone / ".git").mkdir()
    for module in ("workspace.scaffold", "workspace.dvc_files", "upgrade.workspaces"):
        monkeypatch.setattr(f"mpsim.pipeline.{module}.PACKAGE_ROOT", clone)
    return clone


def test_the_running_checkout_is_left_as_it_is(checkout):
    for name in DVC_FILES:
        shutil.copy(PACKAGE_ROOT / name, checkout / name)
    before = contents(checkout)
    init(checkout)
    assert contents(checkout) == before


def test_the_running_checkout_with_old_stages_depends_on_its_source_again(checkout):
    edit_stages(checkout)
    init(checkout)
    stages = dependencies(checkout / "dvc.yaml")
    assert {"model", "pipeline"} <= set(stages["preprocess"]) & set(stages["embeddings"]) & set(stages["mine"])
    source = {path for paths in stages.values() for path in paths if path.startswith(("model", "pipeline"))}
    assert [path for path in source if not (checkout / path).exists()] == ["model/mine.pt"]
    assert not (checkout / "mpsim.lock").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [("params.yaml", "theirs: 1\n"), ("dvc.yaml", "stages: {fit: {cmd: mpsim train a.csv --out model}}\n")],
)
def test_another_projects_folder_is_left_alone(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match="Choose another folder"):
        init_workspace(tmp_path)
    assert contents(tmp_path) == {name: text.encode()}
