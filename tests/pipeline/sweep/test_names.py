import json
import shutil

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.sweep.manifests import check_name, claim_name
from mpsim.pipeline.sweep.study import InlineStudy
from mpsim.pipeline.workspace.paths import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "work")


def keys(seed):
    return {"variants": {"full": {}}, "seeds": [seed]}


def study(workspace, folder, seed):
    if folder == "mapping":
        return InlineStudy.of(keys(seed), workspace.root, "tables")
    write_text(path := workspace.root / folder / "tables.yaml", json.dumps(keys(seed)))
    return path


def sweep(workspace, source):
    check_name(workspace, "tables", source)
    claim_name(workspace, "tables", source)
    write_text(workspace.manifests / "tables.json", "")


PLACES = ["sweeps", "optional", "other", "../outside", "mapping"]


@pytest.mark.parametrize(("first", "second"), [(a, b) for a in PLACES for b in PLACES if a != b])
def test_a_name_stays_with_the_study_that_ran_first_through_edits_and_moves(workspace, first, second):
    sweep(workspace, study(workspace, first, 1))
    moved = Workspace(workspace.root.rename(workspace.root.with_name("moved")))
    with pytest.raises(UserError, match=r"(?s)name 'tables' belongs to .*(Rename this file|another name).*instead"):
        sweep(moved, study(moved, second, 2))
    sweep(moved, study(moved, first, 3))


def test_a_file_in_sweeps_has_its_name_before_it_runs_and_a_copy_never_takes_it(workspace):
    own = study(workspace, "sweeps", 1)
    sweep(workspace, study(workspace, "other", 1))
    sweep(workspace, InlineStudy.of({"extends": str(own)}, workspace.root, "tables"))
    with pytest.raises(UserError, match=r"belongs to \S+sweeps/tables.yaml"):
        sweep(workspace, study(workspace, "other", 2))


def test_the_name_is_held_by_exported_results_while_dvc_has_deleted_the_manifest(workspace):
    sweep(workspace, study(workspace, "other", 1))
    workspace.reports.mkdir()
    workspace.manifests.rename(workspace.reports / "manifests")
    with pytest.raises(UserError, match=r"belongs to \S+other/tables.yaml"):
        sweep(workspace, study(workspace, "sweeps", 2))


@pytest.mark.parametrize(("first", "deleted"), [("other", "other"), ("mapping", "manifests")])
def test_the_remedy_hands_the_name_over(workspace, first, deleted):
    sweep(workspace, study(workspace, first, 1))
    with pytest.raises(UserError, match=rf"delete \S+{deleted}/tables"):
        sweep(workspace, heir := study(workspace, "new", 2))
    shutil.rmtree(workspace.root / deleted)
    sweep(workspace, heir)
    with pytest.raises(UserError, match=r"belongs to \S+new/tables.yaml"):
        sweep(workspace, study(workspace, first, 1))
