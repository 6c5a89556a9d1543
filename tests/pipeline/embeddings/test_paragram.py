from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.embeddings.build import build_embedding
from mpsim.pipeline.embeddings.learned import _principal_components, margin_gradient, read_word_pairs, train_paragram
from mpsim.pipeline.embeddings.settings import EmbeddingSettings, ParagramSettings
from mpsim.pipeline.embeddings.table import EmbeddingTable, unit_rows

WORDS = [f"w{number}" for number in range(60)]
START = EmbeddingTable(
    {word: row for row, word in enumerate(WORDS)}, np.random.default_rng(0).normal(size=(60, 30)), "noise"
)
PAIRS = list(zip(WORDS[:20], WORDS[20:40], strict=True))


def test_lines_become_distinct_unordered_pairs(tmp_path):
    (tmp_path / "pairs").write_text("big large Huge big\n\nlarge big\nalone\n")
    assert read_word_pairs(tmp_path / "pairs") == [("big", "huge"), ("big", "large")]


@given(st.integers(0, 1000), st.lists(st.permutations(range(6)).map(lambda words: words[:2]), min_size=1, max_size=8))
def test_the_gradient_is_that_of_the_margin_loss(seed, pairs):
    vectors = torch.tensor(np.random.default_rng(seed).normal(size=(6, 4)), requires_grad=True)
    cosines = torch.cosine_similarity(vectors[:, None], vectors[None], dim=2)
    directed = [(a, b) for pair in pairs for a, b in (pair, pair[::-1])]
    loss = 0 * vectors.sum()
    for word, partner in directed:
        if rivals := [other for other in range(6) if other != word and (word, other) not in directed]:
            loss = loss + torch.relu(0.6 - cosines[word, partner] + cosines[word, rivals].max())
    loss.backward()
    assert np.allclose(margin_gradient(vectors.detach().numpy(), np.array(pairs), 0.6), vectors.grad)


def test_paraphrases_become_nearest_neighbours_and_a_seed_repeats():
    settings = ParagramSettings(epochs=10, batch_size=8)
    table = train_paragram([*PAIRS, ("w0", "unknown")], START, settings, "toy pairs")
    units = unit_rows(table.lookup(WORDS))
    assert (units[:20] @ units[20:].T).argmax(axis=1).tolist() == list(range(20))
    assert table.source == "PARAGRAM-style, trained on 20 pairs from toy pairs"
    assert table.digest == train_paragram(PAIRS, START, settings, "toy pairs").digest
    assert table.rows.keys() == START.rows.keys()


def test_more_dimensions_than_the_start_has_are_refused():
    with pytest.raises(UserError, match=r"paragram\.dim is 31"):
        train_paragram(PAIRS, START, ParagramSettings(dim=31), "toy pairs")


@pytest.mark.slow
def test_on_the_real_pairs_they_beat_glove_on_simlex(mirror):
    from gensim.test.utils import datapath
    from scipy.stats import spearmanr

    lines = Path(datapath("simlex999.txt")).read_text().splitlines()
    first, second, gold = zip(*(line.split() for line in lines if not line.startswith("#")), strict=True)

    def correlation(table):
        cosines = (unit_rows(table.lookup(first)) * unit_rows(table.lookup(second))).sum(axis=1)
        return spearmanr(cosines, np.array(gold, float)).statistic

    glove, paragram = (build_embedding(name, None, EmbeddingSettings()).table for name in ("glove", "paragram"))
    untrained = replace(paragram, vectors=_principal_components(glove.lookup(list(paragram.rows)), 25))
    scores = {"glove": correlation(glove), "start": correlation(untrained), "paragram": correlation(paragram)}
    print(scores)
    assert scores["start"] < scores["glove"] < 0.5 < scores["paragram"]
