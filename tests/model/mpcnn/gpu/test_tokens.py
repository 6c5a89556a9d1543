import numpy as np
import pytest
import torch

pytest.importorskip("hypothesis")

from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.mpcnn.gpu.tokens import BatchTokens


@given(
    dims=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    lengths=st.lists(st.integers(0, 25), min_size=1, max_size=9),
    shortest=st.integers(1, 4),
)
def test_tokens_and_words_lead_to_each_other_and_to_the_batchs_vectors(random_pairs, dims, lengths, shortest):
    _, pairs = random_pairs(shortest, dims, lengths)
    batch = pairs.batch(np.arange(len(pairs)))
    tokens, words = BatchTokens(batch), batch.words()
    sentences = [words[number, : batch.lengths[number]] for number in batch.encoded.pairs.ravel()]
    assert tokens.offsets.diff().tolist() == [len(sentence) for sentence in sentences]
    assert torch.equal(tokens.embedded, torch.cat(sentences))

    numbers = tokens.numbers.view(-1, len(dims))
    uses = tokens.uses.split(tokens.use_offsets.diff().tolist())
    for table, (own, columns) in enumerate(tokens.by_table):
        vectors = tokens.embedded[tokens.first_uses][:, columns]
        assert torch.equal(vectors[numbers[:, table]], tokens.embedded[:, columns])
        assert len(vectors[own].unique(dim=0)) == own.stop - own.start
        for word in range(own.start, own.stop):
            assert uses[word].tolist() == (numbers[:, table] == word).nonzero().ravel().tolist()
