import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import ReadOptions, read_pairs


@pytest.fixture
def save(tmp_path):
    def write(content, name="pairs.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save, caplog):
    """Read a path, or text or bytes saved as a file: its (a, b, label) triples, and the warnings as one string."""

    def run(content, **options):
        path = save(content) if isinstance(content, str | bytes) else content
        caplog.clear()
        reading = read_pairs(path, ReadOptions(**options), need_labels=False)
        pairs = reading.pairs
        labels = [None] * len(pairs) if pairs.labels is None else pairs.labels.tolist()
        return list(zip(pairs.a, pairs.b, labels, strict=True)), "\n".join(caplog.messages)

    return run


@pytest.fixture
def refusal(read):
    def run(content, **options):
        with pytest.raises(UserError) as caught:
            read(content, **options)
        return str(caught.value)

    return run
