import pytest
from vouch import unpack_release


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A fresh copy of the workspace that the release made, on a machine with an empty cache and no mirror."""
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MPSIM_MIRROR", raising=False)
    return unpack_release(tmp_path / "released").root
