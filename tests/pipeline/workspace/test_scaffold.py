import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.core.source_digest import package_digest
from mpsim.pipeline.core.validation import read_yaml
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.scaffold import CODE_DIGEST, create_workspace


def test_a_workspace_has_the_checkouts_stages_and_follows_the_installed_code(tmp_path):
    workspace = create_workspace(tmp_path)
    stages = read_yaml(tmp_path / "dvc.yaml")["stages"]
    assert stages.keys() == read_yaml(PACKAGE_ROOT / "dvc.yaml")["stages"].keys()
    assert stages["report"]["deps"] == ["manifests", CODE_DIGEST]
    assert CODE_DIGEST in read_yaml(tmp_path / "optional" / "dvc.yaml")["stages"]["transformers"]["deps"]
    assert load_params(workspace.params) == load_params(PACKAGE_ROOT / "params.yaml")
    assert "analytics = false" in (tmp_path / ".dvc" / "config").read_text().lower()

    workspace.params.write_text("train: {epochs: 1}\n")
    (tmp_path / CODE_DIGEST).write_text("code: older\n")
    create_workspace(tmp_path)
    assert workspace.params.read_text() == "train: {epochs: 1}\n"
    assert read_yaml(tmp_path / CODE_DIGEST)["code"] == package_digest()

    with pytest.raises(UserError, match="for real corpora"):
        create_workspace(tmp_path, sample=True)


def test_another_projects_folder_is_left_alone(tmp_path):
    (tmp_path / "params.yaml").write_text("theirs: 1\n")
    with pytest.raises(UserError, match="Choose another folder"):
        create_workspace(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["params.yaml"]
