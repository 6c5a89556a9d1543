import shutil

import pytest
from own_pairs import overlapping, train, write_pairs, write_vectors


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """Where a model was trained: pairs.csv, vectors.txt, the user's cache and the model."""
    folder = tmp_path_factory.mktemp("home")
    file, vectors = write_pairs(folder / "pairs.csv", overlapping(200, seed=0)), write_vectors(folder / "vectors.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSIM_CACHE", str(folder / "cache"))
        patch.chdir(folder)
        train(file, folder / "model", "--set", "train.epochs=6", vectors=vectors.name)
    return folder


@pytest.fixture
def model(home, tmp_path, monkeypatch):
    """A copy to do anything to, on the machine that trained it."""
    monkeypatch.setenv("MPSIM_CACHE", str(home / "cache"))
    return shutil.copytree(home / "model", tmp_path / "model")
