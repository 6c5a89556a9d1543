import gzip
from pathlib import Path

import numpy as np
import pytest
from gensim.models.fasttext import ft_ngram_hashes, load_facebook_vectors
from gensim.test.utils import datapath
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.build import build_embedding
from mpsim.pipeline.embeddings.pretrained import open_source
from mpsim.pipeline.embeddings.table import Hashing, load_table, save_table, unit_rows
from mpsim.pipeline.workspace.params import load_params

TOPICS = [[f"{topic}{number}" for number in range(30)] for topic in ("Harbour", "Meadow")]
_TEXTS = [tuple(np.random.default_rng(seed).choice(TOPICS[seed % 2], 8).tolist()) for seed in range(300)]
_SENTENCES = [Sentence(" ".join(words), words) for words in _TEXTS]
TRAIN = Pairs(_SENTENCES[:150], _SENTENCES[150:])
PUBLISHED = Path(datapath("lee_fasttext_new.bin"))  # 10 dimensions, written by the fastText program


def build(dim=8, folder=Path(), **settings):
    params = load_params(None, {"embeddings.fasttext": {"dims": [dim], "buckets": 5000} | settings})
    return build_embedding(f"fasttext-{dim}", TRAIN, params.embeddings, folder=folder)


@pytest.fixture(scope="module")
def table():
    return build().table


def test_an_unknown_word_lies_near_the_words_that_it_resembles(table):
    harbour, meadow = (unit_rows(table.lookup(topic)) for topic in TOPICS)
    (unknown,) = unit_rows(table.lookup(["HARBOURS"]))
    assert table.row("HARBOURS") is None
    assert (harbour @ unknown).min() > (meadow @ unknown).max()
    assert np.sqrt(np.mean(table.vectors**2)) == pytest.approx(0.35)


def test_the_seed_decides_the_vectors(table):
    assert build().table.digest == table.digest != build(seed=1).table.digest


@given(word=st.text(max_size=12), shortest=st.integers(1, 3))
def test_ngrams_fall_into_fasttexts_own_buckets(word, shortest):
    found = Hashing(shortest=shortest, longest=5, buckets=2_000_000).buckets_of(word)
    assert sorted(map(int, found)) == sorted(ft_ngram_hashes(word, shortest, 5, 2_000_000))


@given(words=st.lists(st.tuples(st.sampled_from(["", "Harbour1", "mead"]), st.text(max_size=2)).map("".join)))
def test_a_subset_answers_as_the_whole_table_does(table, words):
    part, asked = table.subset(words), [*words, *map(str.lower, words)]
    assert np.array_equal(part.lookup(asked), table.lookup(asked))
    assert [part.row(word) is None for word in asked] == [table.row(word) is None for word in asked]
    assert part.subset(words).digest == part.digest


def test_the_digest_covers_the_ngrams(table):
    assert table.subset(["harbours"]).digest != table.subset(["meadows"]).digest


def test_the_ngrams_are_stored_with_the_words(table, tmp_path):
    save_table(table, tmp_path)
    assert np.array_equal(load_table(tmp_path).lookup(["meadows", "x"]), table.lookup(["meadows", "x"]))


def test_a_corpus_gives_what_the_same_training_sentences_give(table, tmp_path, empty_cache):
    (tmp_path / "wiki.txt").write_text("\r\n\r\n".join(" ".join(words) for words in _TEXTS))
    built = build(folder=tmp_path, corpus="wiki.txt").table
    assert (built.digest, built.source) == (table.digest, "fastText on wiki.txt")
    (tmp_path / "wiki.txt").write_text("Other words.")
    assert set(build(folder=tmp_path, corpus="wiki.txt").table.rows) == {"other", "words", "."}


def test_a_published_model_gives_gensims_vectors_for_any_word(empty_cache):
    words = ["the", "night", "nightish", "żółć"]
    built = build(10, path=str(PUBLISHED))
    assert open_source(built.source).lookup(words) == pytest.approx(load_facebook_vectors(PUBLISHED)[words], abs=1e-6)
    assert build(4, path=str(PUBLISHED)).table.lookup(words).shape == (4, 4)


def test_published_vectors_are_reduced_to_their_principal_components(tmp_path, empty_cache):
    (tmp_path / "wiki.vec").write_text("4 3\nup 7 3 0\ndown 7 -3 0\nleft 7 0 -1\nright 7 0 1\n")
    assert build(3, tmp_path, path="wiki.vec").table.lookup(["up"]).tolist() == [[7, 3, 0]]
    source = build(2, tmp_path, path="wiki.vec").source
    assert open_source(source).lookup(["up", "left"]).tolist() == [[3, 0], [0, -1]]
    with pytest.raises(UserError, match=r"only 3 dimensions.*Remove 4 from embeddings\.fasttext\.dims"):
        build(4, tmp_path, path="wiki.vec")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda whole: whole[:20], "cut off"),
        (lambda whole: whole[:300], "cut off"),
        (lambda whole: whole[: len(whole) * 6 // 10], "cut off"),
        (lambda whole: whole[:72] + b"\1" + whole[73:], "classifier"),
        (gzip.compress, "Unpack it"),
    ],
)
def test_an_unusable_model_is_refused(tmp_path, empty_cache, change, message):
    (tmp_path / "wiki.bin").write_bytes(change(PUBLISHED.read_bytes()))
    with pytest.raises(UserError, match=message):
        build(10, tmp_path, path="wiki.bin")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dims": [20]}, r"Add 8 to embeddings\.fasttext\.dims"),
        ({"min_count": 1000}, r"lower embeddings\.fasttext\.min_count"),
        ({"ngrams": [6, 3]}, "shortest length and then the longest"),
        ({"corpus": "absent.txt"}, "no such text file"),
        ({"corpus": "wiki.txt", "url": "fasttext"}, "not both"),
    ],
)
def test_a_mistaken_setting_gets_its_remedy(settings, message):
    with pytest.raises(UserError, match=message):
        build(**settings)
