"""A workspace of a release is upgraded as it is opened: whole, once, and with the user's edits."""

import errno
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.yaml_reader import parse_yaml, read_yaml
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.weights import verify_checksums
from mpsim.pipeline.upgrade.workspaces import open_workspace
from mpsim.pipeline.workspace.dvc_files import dump_yaml, shipped_stages
from mpsim.pipeline.workspace.inputs import refuse_stale
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.preparation import Preparation

BOTH = pytest.mark.parametrize("release", ["fa6b8db", "11d36a2"])
OWN_STAGE = """\
stages:
  # My own analysis
  mine:
    cmd: "python mine.py"
    deps: [mine.py, manifests]
"""


def contents(root):
    """Each file's bytes, but for the lock of the upgrade."""
    files = (file for file in root.rglob("*") if file.is_file() and ".mpsim/upgrade.lock" not in file.as_posix())
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def stages(root):
    return {name: stage.get("do", stage) for name, stage in read_yaml(root / "dvc.yaml")["stages"].items()}


@BOTH
def test_it_gets_todays_stages_and_needs_nothing_prepared_again(released, tmp_path, capsys):
    before = contents(released)
    workspace = open_workspace(released)

    write_text(tmp_path / "dvc.yaml", shipped_stages("dvc.yaml"))
    assert stages(released) == stages(tmp_path)
    assert not (released / "data" / "needs").exists()
    params = load_params(workspace.params)
    assert not Preparation(workspace, params, dict.fromkeys(params.tasks, ("glove",)))
    for folder in workspace.weights.glob("[!.]*/"):
        verify_checksums(folder)
    after = contents(released)
    changed = {name for name in before if after.get(name) != before[name]}
    assert {name for name in changed if not re.search(r"inputs\.json$|^data/needs/|^manifests/", name)} == {
        "params.yaml",
        "dvc.yaml",
        "mpsim.lock",
    }

    capsys.readouterr()
    open_workspace(released)
    assert (contents(released), capsys.readouterr().err) == (after, "")
    shutil.rmtree(released / ".mpsim")  # as in a fresh clone
    open_workspace(released)
    assert contents(released).items() <= after.items()


@BOTH
def test_its_tasks_keep_their_settings_and_a_new_task_adapts(released):
    old = load_params(released / "params.yaml")
    old = old.model_copy(
        update={"tasks": {name: task.model_copy(update={"adapt": False}) for name, task in old.tasks.items()}}
    )
    new = load_params(open_workspace(released).params)
    for system in map(find_system, BUILT_IN):
        for task in old.tasks:
            assert not new.adapts(task)
            assert new.settings(system, task) == old.settings(system, task)
    assert "train.hidden_rate" in new.open_keys(find_system("mpcnn"), "added")
    assert "train.epochs" not in new.open_keys(find_system("mpcnn"), "added")  # which this user has set


@BOTH
def test_the_users_edits_stay_and_the_old_files_are_kept(released):
    file = released / "dvc.yaml"
    edit(file, "stages:\n", OWN_STAGE)
    edit(file, "cmd: mpsim report", "cmd: nice mpsim report")
    edit(
        file,
        "cmd: mpsim embed ${key}\n      deps:\n",
        "cmd: nice mpsim embed ${key}\n      deps:\n        - a  # hook\n",
    )
    edit(released / "params.yaml", "  l2: 1.0e-4\n", "  l2: 3.0e-4  # mine\n")
    edited = {name: (released / name).read_text() for name in ("dvc.yaml", "params.yaml")}

    open_workspace(released)

    for kept in (OWN_STAGE, "nice mpsim report", "cmd: nice mpsim embed\n", "# hook", "# Cheap to run"):
        assert kept in file.read_text()
    assert "a" in stages(released)["embeddings"]["deps"]
    assert "  l2: 3.0e-4  # mine\n" in (released / "params.yaml").read_text()
    for name, text in edited.items():
        assert [backup.read_text() for backup in released.glob(f"{name}.*.bak")] == [text]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('nice mpsim sweep "sweeps/${item}.yaml" --jobs 2', "nice mpsim sweep --jobs 2"),
        ("[date, 'mpsim sweep sweeps/${item}.yaml']", "[date, mpsim sweep]"),
        ("mpsim sweep elsewhere/${item}.yaml", "mpsim sweep elsewhere/${item}.yaml"),
    ],
)
def test_a_command_stops_pasting_names_into_the_shell_or_gets_a_warning(released, capsys, old, new):
    edit(released / "dvc.yaml", "mpsim sweep sweeps/${item}.yaml", old)
    open_workspace(released)
    assert stages(released)["sweep"]["cmd"] == parse_yaml(new, "cmd")
    assert ("pastes a name" in capsys.readouterr().err) == (old == new)


@BOTH
def test_the_users_own_data_among_the_downloads_does_not_become_an_output(released):
    write_text(released / "data/raw/private/pairs.csv", "a,b,label\n")
    open_workspace(released)
    download = stages(released)["download"]
    assert (download["cmd"], download["outs"]) == ("mpsim download", ["data/raw/${item}"])


def test_data_that_had_no_record_of_its_inputs_can_now_go_out_of_date(released):
    workspace = open_workspace(released)
    edit(workspace.params, "holdout: 0.25", "holdout: 0.5")
    with pytest.raises(UserError, match=r"tasks.msrp-dev.holdout has changed"):
        refuse_stale(workspace, load_params(workspace.params), {"msrp-dev": ["glove"]})


def test_a_task_with_training_pairs_among_its_dev_pairs_must_be_prepared_again(released):
    edit(released / "params.yaml", "  sick-parsed:\n    folder: data/raw/sick", "  sick-parsed:\n    folder: own")
    file = released / "data/prepared/sick-parsed/task.json"
    edit(file, '"source":"', '"source":"own; 12 of 20 dev pairs also occur in training; ')
    workspace = open_workspace(released)
    with pytest.raises(UserError, match=r"(?s)dev pairs are training pairs.*mpsim preprocess sick-parsed"):
        refuse_stale(workspace, load_params(workspace.params), {"sick-parsed": []})


def open_and_be_killed(root):
    """Make one write, and be killed with the next file written but not yet in place."""
    replace, writes = os.replace, count()
    os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL) if next(writes) else replace(*paths)
    open_workspace(root)


@BOTH
def test_a_kill_at_any_write_loses_nothing(released, tmp_path):
    whole = shutil.copytree(released, tmp_path / "whole")
    open_workspace(whole)
    exits = []
    while 0 not in exits and len(exits) < 200:
        attempt = multiprocessing.get_context("fork").Process(target=open_and_be_killed, args=[released])
        attempt.start()
        attempt.join()
        exits.append(attempt.exitcode)
    assert set(exits) == {-signal.SIGKILL, 0}
    assert contents(released) == contents(whole)


@BOTH
def test_one_that_cannot_be_written_to_is_read_as_it_is(released, monkeypatch, capsys):
    def refuse(*paths):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "replace", refuse)
    workspace = open_workspace(released)
    assert "can't be upgraded" in capsys.readouterr().err
    assert not Preparation(workspace, load_params(workspace.params), {"sick": ["glove"]})


@pytest.mark.parametrize(("name", "text"), [("mpsim.lock", "format: 3"), (".mpsim/workspace.json", '{"format": 2}')])
def test_one_of_a_later_release_is_refused_and_left_alone(released, run, name, text):
    write_text(released / name, text)
    before = contents(released)
    for command in (["status"], ["init", "."]):
        with pytest.raises(UserError, match="needs a newer mpsim"):
            run(*command)
    assert contents(released) == before


@pytest.mark.parametrize("release", ["11d36a2"])
def test_plain_dvc_repro_is_the_first_command_and_trains_nothing(released):
    """DVC has read the old dvc.yaml by the time that its first stage upgrades the workspace."""

    def repro():
        done = subprocess.run(["dvc", "repro", "sweep"], cwd=released, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    params = read_yaml(released / "params.yaml")
    params |= {"tasks": {name: params["tasks"][name] for name in ("graded", "binary")}, "studies": ["own"]}
    params["download"]["names"] = ["spacy", "ppdb"]
    write_text(released / "params.yaml", dump_yaml(params))
    assert "own: 4 finished, 0 to run" in repro()
    assert set(re.findall(r"(\d+) to run", repro())) <= {"0"}
    assert "Running stage" not in repro()


@pytest.mark.parametrize("release", ["11d36a2"])
def test_a_sweep_with_nothing_to_run_imports_no_library_that_prepares_or_trains(released):
    open_workspace(released)
    code = "import sys; from mpsim.pipeline.cli import app; app(['sweep', 'own'], standalone_mode=False)"
    code += "; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=released, text=True).splitlines()[-1].split()
    assert not {"dvc", "spacy", "gensim", "torch", "ray", "mlflow"} & set(imported)
