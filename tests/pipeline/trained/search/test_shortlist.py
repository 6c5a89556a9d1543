import numpy as np
import pytest

from mpsim.pipeline.embeddings.table import unit_rows
from mpsim.pipeline.trained.search.pairing import FEWEST, Shortlist

RANDOM = np.random.default_rng(0)
VECTORS = unit_rows(RANDOM.normal(size=(4000, 32)).astype(np.float32))
QUERY, OTHER = VECTORS[:2]
NOISE = RANDOM.normal(size=len(VECTORS))


def search(scores, size=None, top=10):
    """The best texts that are found, and all that were scored."""
    shortlist, scored = Shortlist(QUERY, VECTORS, top, size), []
    while len(chosen := shortlist.next_round()):
        shortlist.add(chosen, scores[chosen])
        scored += chosen.tolist()
    assert len(set(scored)) == len(scored)
    return shortlist.best()[0].tolist(), scored


@pytest.mark.parametrize("direction", [QUERY, OTHER, -QUERY], ids=["the cosine", "unrelated to it", "against it"])
def test_scores_that_the_vectors_predict_need_few_candidates(direction):
    scores = np.exp(5 * VECTORS @ direction + 0.1 * NOISE)
    found, scored = search(scores)
    assert found == np.argsort(-scores)[:10].tolist()
    assert FEWEST <= len(scored) < 2 * FEWEST


@pytest.mark.parametrize("top", [1, 10, 500])
def test_scores_that_they_do_not_predict_are_searched_to_the_end(top):
    found, scored = search(NOISE, top=top)
    assert found == np.argsort(-NOISE)[:top].tolist()
    assert len(scored) == len(VECTORS)


def test_equal_scores_end_the_search():
    assert len(search(np.ones(len(VECTORS)))[1]) == FEWEST


@pytest.mark.parametrize("size", [10, 100, 1000])
def test_a_size_is_kept_to(size):
    assert len(search(NOISE, size)[1]) == size
