import pytest
from vouch import unpack_release

from mpsim.pipeline.cli import app


@pytest.fixture
def release():
    """The commit whose workspace a test gets. A test may parametrise this."""
    return "fa6b8db"


@pytest.fixture
def released(release, tmp_path, monkeypatch):
    """A fresh copy of the workspace that the release made, on a machine with an empty cache and no mirror."""
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MPSIM_MIRROR", raising=False)
    return unpack_release(tmp_path / "released", release).root


@pytest.fixture
def run(released, monkeypatch, capsys):
    """Run a command in the released workspace, in this process, and return the lines that it prints."""
    monkeypatch.chdir(released)

    def run(*arguments):
        assert not app([*map(str, arguments)], standalone_mode=False)
        return "".join(capsys.readouterr()).splitlines()

    return run
