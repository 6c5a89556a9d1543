import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.retrieval import Relevance
from mpsim.model.tasks.target import Target
from mpsim.model.transformer.in_batch import InBatch

KIND = kind_of(Target("retrieval"))
ROWS = st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.booleans(), st.sampled_from("xyz")), min_size=1)


def relevance(rows):
    a, b, labels, clusters = zip(*rows, strict=True)
    return Relevance(a, b, np.array(labels, float), clusters)


@given(ROWS)
def test_a_rank_counts_the_distinct_texts_of_other_clusters_that_are_closer(rows):
    vectors = np.random.default_rng(0).normal(size=(12, 3))
    cosines = np.array([[x @ y / np.linalg.norm(x) / np.linalg.norm(y) for y in vectors] for x in vectors])
    found = relevance(rows).ranks(*(vectors[[row[side] for row in rows]] for side in (0, 1)))
    for (a, b, right, cluster), rank in zip(rows, found, strict=True):
        own = {text for *texts, is_right, other in rows if is_right and other == cluster for text in texts}
        wrong = {row[1] for row in rows} - own
        assert not right or rank == 1 + sum(cosines[a, text] > cosines[a, b] for text in wrong)


def test_a_model_that_gives_every_text_one_vector_ranks_last():
    rows = [(f"q{number}", f"d{number}", True, str(number)) for number in range(5)]
    assert relevance(rows).ranks(np.ones((5, 2)), np.ones((5, 2))).tolist() == [5] * 5


def test_each_cluster_counts_once_and_negatives_not_at_all():
    found = KIND.evaluate([1, 4, 2, 20, 1], [1, 1, 0, 1, 0], groups=["x", "x", "x", "y", "z"])
    assert found == pytest.approx({"mrr": (0.625 + 0.05) / 2, "recall_at_1": 0.25, "recall_at_10": 0.5})


def objective(rows, batch_size, words=lambda text: [text]):
    tokens = [[np.array(words(row[side])) for row in rows] for side in (0, 1)]
    return InBatch(relevance(rows), tokens, batch_size)


def test_the_loss_is_that_of_sentence_transformers():
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    queries, positives, negatives = torch.nn.functional.normalize(
        torch.randn(3, 4, 8, generator=torch.Generator()), dim=2
    )
    rows = [(number, 10 * side + number, side == 1, str(number)) for side in (1, 2) for number in range(4)]
    cosines = queries.repeat(2, 1) @ torch.cat([positives, negatives]).T
    theirs = MultipleNegativesRankingLoss(None).compute_loss_from_embeddings([queries, positives, negatives], None)
    torch.testing.assert_close(objective(rows, 4).losses(cosines, torch.arange(8)).mean(), theirs)


def test_no_text_of_a_cluster_is_a_negative_for_it():
    cosines = torch.zeros(3, 3, requires_grad=True)
    objective([(0, 1, True, "x"), (1, 2, True, "x"), (3, 4, True, "y")], 3).losses(
        cosines, torch.arange(3)
    ).sum().backward()
    assert cosines.grad.sign().tolist() == [[-1, 0, 1], [0, -1, 1], [1, 1, -1]]


def test_an_epoch_has_each_match_once_with_a_negative_of_its_query_and_beside_its_lookalikes():
    matches = [(number, 100 + number, True, str(number)) for number in range(40)]
    rows = [*matches, (0, 200, False, "0"), (0, 201, False, "0")]
    batches = objective(rows, 8, words=lambda text: [text, 300 + text % 100 // 4]).batches(np.random.default_rng(0))
    assert sorted(row for batch in batches for row in batch if row < 40) == list(range(40))
    for batch in batches:
        assert sum(batch >= 40) == (0 in batch)
        assert len({row // 4 for row in batch if row < 40}) == 2
