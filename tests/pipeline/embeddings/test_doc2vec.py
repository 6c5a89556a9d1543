import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.embeddings.doc2vec import DESCRIPTION, WEIGHTS, SentenceVectors

DIM = 32


def sentences(*texts):
    return [Sentence(text, tuple(text.split())) for text in texts]


@pytest.fixture(scope="module")
def vectors(toy_task):
    return SentenceVectors.learn(toy_task(pairs=200).train.a, DIM, epochs=10, seed=0)


@given(st.lists(st.lists(st.sampled_from(["w1", "w2", "W3", "new", "见"])).map(" ".join), min_size=1, max_size=4))
def test_a_vector_is_finite_and_owes_nothing_to_the_other_sentences(vectors, texts):
    together = vectors.embed(sentences(*texts))
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together, [vectors.embed(sentences(text))[0] for text in texts], atol=1e-5)


def test_unknown_words_count(vectors):
    first, shares_them, has_others = vectors.embed(sentences("w1 Oslo 1952", "w2 oslo 1952", "w2 Lima 2019"))
    assert first @ shares_them > first @ has_others + 0.3 * first @ first


def test_whitening_spreads_the_vectors(vectors, toy_task):
    variances = np.linalg.eigvalsh(np.cov(vectors.embed(toy_task(pairs=200).train.a).T))
    assert variances.max() < 0.1 * variances.sum()


@pytest.mark.slow
def test_another_process_learns_and_loads_the_same_vectors(tmp_path):
    corpus = sentences("a cat sat", "a dog sat down", "the cat ran")
    learnt = SentenceVectors.learn(corpus, 4, 3, 0)
    learnt.save(tmp_path)
    code = f"""
from pathlib import Path
from mpsim.pipeline.embeddings.doc2vec import Sentence, SentenceVectors
each = SentenceVectors.learn({corpus}, 4, 3, 0), SentenceVectors.load(Path({str(tmp_path)!r}), 4)
print([vectors.embed({corpus}).tolist() for vectors in each])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "1"})
    assert json.loads(printed) == [learnt.embed(corpus).tolist()] * 2


def test_one_sentence_is_enough_and_one_word_is_not():
    assert np.isfinite(SentenceVectors.learn(sentences("a b"), DIM, 1, 0).embed(sentences("a b", "b", ""))).all()
    with pytest.raises(UserError, match="two or more different words"):
        SentenceVectors.learn(sentences("a A", ""), DIM, 1, 0)


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        (WEIGHTS, "cut off", "damaged"),
        (DESCRIPTION, '{"format": 1}', "damaged"),
        (DESCRIPTION, '{"format": 1, "counts": [["a", 1], ["b", 2]]}', "doesn't fit"),
        (DESCRIPTION, '{"format": 2}', "newer mpsim"),
    ],
)
def test_load_refuses_files_that_do_not_fit(vectors, tmp_path, name, content, complaint):
    vectors.save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises((ValueError, UserError), match=complaint):
        SentenceVectors.load(tmp_path, DIM)
