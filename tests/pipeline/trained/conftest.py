from types import SimpleNamespace

import pytest
from own_pairs import overlapping, train, write_pairs, write_vectors


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path.parent / "own-cache"))


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    return write_vectors(tmp_path_factory.mktemp("vectors") / "vectors.txt")


def trained(folder, rows, test_rows, vectors):
    file, test = write_pairs(folder / "train.csv", rows), write_pairs(folder / "test.csv", test_rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSIM_CACHE", str(folder.parent / "own-cache"))
        output = train(file, folder / "model", "--test", test, vectors=vectors)
    return SimpleNamespace(model=folder / "model", file=file, test=test, rows=test_rows, out=output.out, err=output.err)


@pytest.fixture(scope="session")
def graded(tmp_path_factory, vectors):
    """Scores from -20 to 80. Three test pairs are training pairs."""
    rows, test_rows = ([(a, b, 20 * same - 20) for a, b, same in overlapping(count, count)] for count in (400, 100))
    return trained(tmp_path_factory.mktemp("graded"), rows, test_rows + rows[:3], vectors)


@pytest.fixture(scope="session")
def rare(tmp_path_factory, vectors):
    """One pair in twenty is a yes."""
    shares = [0.35, 0.3, 0.3, 0, 0.05, 0]
    rows, test_rows = (
        [(a, b, "yes" if same == 4 else "no") for a, b, same in overlapping(count, count, shares)]
        for count in (1500, 600)
    )
    return trained(tmp_path_factory.mktemp("rare"), rows, test_rows, vectors)
