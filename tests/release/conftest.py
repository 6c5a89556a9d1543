import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A fresh copy of the workspace that the release made, on a machine with an empty cache and no mirror."""
    with tarfile.open(Path(__file__).with_name("workspace.tar.xz")) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MPSIM_MIRROR", raising=False)
    return tmp_path / "released"
