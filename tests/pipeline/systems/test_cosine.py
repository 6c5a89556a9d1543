"""The cosine against arithmetic. What it has in common with `aligner` is in test_unsupervised.py."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from written_out import plain

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.embeddings.table import EmbeddingTable, unit_rows
from mpsim.pipeline.systems.cosine import CosineSystem
from mpsim.pipeline.systems.interface import Runtime, Training


@dataclass
class LetterEncoder:
    """Its vectors count the letters x and y."""

    calls: list = field(default_factory=list)

    def sentence_vectors(self, texts, role, device, threads):
        self.calls.append((len(texts), device, threads))
        return np.float32([[text.count("x"), text.count("y")] for text in texts])


@pytest.fixture
def tables():
    rows = {"a": 0, "dog": 1, ".": 2}
    return {
        "glove": EmbeddingTable(rows, np.float32([[1, 0], [2, 2], [0, 2]]), ""),
        "learned": EmbeddingTable(rows, np.float32([[0], [1], [11]]), ""),
        "encoder": LetterEncoder(),
    }


@pytest.fixture
def similarities(tmp_path, tables):
    """Raw similarities, from a stored model of format 1 whose line changes nothing."""
    (tmp_path / "line.json").write_text('{"format": 1, "line": {"slope": 1, "intercept": 0}}')

    def of(inputs, *texts):
        settings = CosineSystem.Settings(cosine={"inputs": inputs})
        model = CosineSystem(settings).load(tmp_path, Target("graded", -1, 1), Runtime("cuda", threads=3))
        return model.predict(Pairs([plain(a) for a, _ in texts], [plain(b) for _, b in texts]), tables)

    return of


def test_every_word_counts_at_its_own_length(similarities):
    # The sums are (3, 4) and (1, 0), then (4, 2) and (0, 2).
    assert similarities(["glove"], ("A dog .", "a"), ("a a dog", ".")) == pytest.approx([3 / 5, 2 / 20**0.5])


def test_tables_lie_side_by_side(similarities):
    assert similarities(["glove", "learned"], ("a dog .", "a")) == pytest.approx([3 / 13])


def test_an_encoder_gives_its_own_vectors(similarities):
    assert similarities(["encoder"], ("xxxyyyy", "y"), ("x", "y"), ("", "x")) == pytest.approx([4 / 5, 0, 0])


def test_an_encoder_reads_each_text_of_a_chunk_once_where_the_runtime_says(similarities, tables):
    assert similarities(["encoder"], *[("x", "x"), ("x", "y"), ("y", "x")] * 100).tolist() == [1, 0, 0] * 100
    assert tables["encoder"].calls == [(2, "cuda", 3)] * 3


def test_an_encoder_stands_alone(similarities):
    with pytest.raises(UserError, match="must be the only input"):
        similarities(["glove", "encoder"], ("x", "y"))


@pytest.mark.parametrize(("binary", "scale"), [(False, "line"), (False, "curve"), (True, "line")])
def test_predictions_follow_from_the_sentence_vectors(toy_task, binary, scale):
    task = toy_task(binary=binary)
    system = CosineSystem(CosineSystem.Settings(cosine={"scale": scale}))
    model = system.fit(Training(task.target, task.train, None, task.tables, seed=0), Runtime())
    a = model.sentence_vectors(task.test.a, task.tables, queries=True)
    b = model.sentence_vectors(task.test.b, task.tables)
    assert (a.shape, a.dtype, model.sentence_vectors([], task.tables).shape) == ((32, 8), np.float32, (0, 8))
    cosines = np.vecdot(unit_rows(a), unit_rows(b)).astype(np.float64)
    assert model.from_cosines(cosines) == pytest.approx(model.predict(task.test, task.tables), abs=1e-5)
