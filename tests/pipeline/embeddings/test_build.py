import numpy as np
import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.build import build_embedding
from mpsim.pipeline.embeddings.settings import EmbeddingSettings
from mpsim.pipeline.embeddings.table import unit_rows

TOPICS = [[f"{topic}{number}" for number in range(30)] for topic in ("Sea", "Farm")]


@pytest.fixture(scope="module")
def train():
    random = np.random.default_rng(0)
    texts = [tuple(random.choice(TOPICS[number % 2], 8).tolist()) for number in range(800)]
    sentences = [Sentence(" ".join(words), words, ("DT", "NN") * 4) for words in texts]
    return Pairs(sentences[:400], sentences[400:])


def own(table, path):
    return EmbeddingSettings.model_validate({table: {"path": path}})


def test_learned_vectors_need_no_model_and_group_words_by_their_company(train, empty_mirror, empty_cache, monkeypatch):
    monkeypatch.setenv("PATH", "")
    built = build_embedding("learned", train, EmbeddingSettings())
    sea, farm = (built.table.lookup(topic) for topic in TOPICS)
    assert (unit_rows(sea) @ unit_rows(sea).T).min() > (unit_rows(sea) @ unit_rows(farm).T).max()
    assert np.sqrt(np.mean(sea**2)) == pytest.approx(0.35)
    assert built.source is None
    assert built.table.digest == build_embedding("learned", train, EmbeddingSettings()).table.digest
    assert not empty_cache.exists()


def test_pos_vectors_are_keyed_by_tag(train):
    table = build_embedding("pos", train, EmbeddingSettings()).table
    assert (set(table.rows), table.keyed_by, table.dim) == ({"DT", "NN"}, "tag", 200)


def test_a_single_word_gets_a_finite_vector():
    pairs = Pairs([Sentence("a", ("a",))], [Sentence("", ())])
    assert np.isfinite(build_embedding("learned", pairs, EmbeddingSettings()).table.vectors).all()


@pytest.mark.parametrize(("table", "keys"), [("learned", {"the", "man", "zzyzx"}), ("pos", {"DT", "NN", "XX"})])
def test_a_text_file_replaces_the_training_sentences(train, tmp_path, table, keys):
    (tmp_path / "news.txt").write_text("\ufeffThe man\r\n\r\nzzyzx\r\n", encoding="utf-8")
    built = build_embedding(table, train, own(table, "news.txt"), "sample", tmp_path).table
    assert set(built.rows) == keys
    assert built.source.endswith("news.txt")


@pytest.mark.parametrize(
    ("content", "message"), [(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + b"x" * 40, "not plain text"), (b"\n", "no words")]
)
def test_an_unusable_text_file_is_refused(train, tmp_path, content, message):
    (tmp_path / "news.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        build_embedding("learned", train, own("learned", "news.txt"), folder=tmp_path)


@pytest.mark.parametrize("table", ["glove", "paragram"])
def test_a_vector_file_replaces_the_default(train, tmp_path, empty_mirror, table):
    (tmp_path / "mine.txt").write_text("cat 1 2\n")
    built = build_embedding(table, train, own(table, "mine.txt"), folder=tmp_path)
    assert built.table.lookup(["cat"]).tolist() == [[1, 2]]
    assert built.source.path == "mine.txt"


def test_a_mistyped_table_gets_a_suggestion(train):
    with pytest.raises(UserError, match="Did you mean 'learned'"):
        build_embedding("learnt", train, EmbeddingSettings())
