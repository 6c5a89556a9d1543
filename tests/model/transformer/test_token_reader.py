from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.transformer.token_reader import SPECIAL, TokenReader, Tokens, windows


class Echo(torch.nn.Module):
    """A token's vector is its id and its type. Notes the shape of each input."""

    def __init__(self):
        super().__init__()
        self.scale, self.shapes = torch.nn.Parameter(torch.ones(())), []

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        self.shapes.append(input_ids.shape)
        types = input_ids if token_type_ids is None else token_type_ids
        return SimpleNamespace(last_hidden_state=self.scale * torch.stack([input_ids, types], dim=2))


def sides_of(first, second):
    return np.array([SPECIAL, *[0] * first, SPECIAL, *[1] * second, SPECIAL])


@given(st.integers(0, 90), st.integers(0, 90), st.integers(5, 40))
def test_windows_fit_and_lose_no_token(first, second, most):
    sides = sides_of(first, second)
    parts = windows(sides, most)
    assert max(map(len, parts)) <= most
    assert all((np.diff(part) > 0).all() for part in parts)
    is_repeated = sides == SPECIAL
    if min(first, second) <= 0.75 * (most - 3):
        is_repeated |= sides == int(second < first)
    np.testing.assert_array_equal(np.bincount(np.concatenate(parts)), np.where(is_repeated, len(parts), 1))


def test_the_shorter_text_has_its_mean_over_the_windows():
    class Summing(Echo):
        def forward(self, input_ids, attention_mask, token_type_ids=None):
            sums = input_ids.sum(dim=1, keepdim=True).expand_as(input_ids)
            return super().forward(input_ids, attention_mask, sums)

    sides = sides_of(2, 6)
    pair = Tokens(np.array([0, 1, 2, 0, 10, 10, 10, 20, 20, 20, 0]), np.zeros_like(sides), sides)
    ids, sums = TokenReader(Summing(), most_tokens=8, takes_types=True)([pair]).detach().T
    np.testing.assert_array_equal(ids, pair.ids)
    np.testing.assert_array_equal(sums[sides != SPECIAL], [48, 48, 33, 33, 33, 63, 63, 63])


@given(st.lists(st.integers(0, 70), min_size=1, max_size=40))
def test_each_token_gets_its_own_vector_whatever_the_lengths(lengths):
    ids = np.split(np.arange(1, sum(lengths) + 1), np.cumsum(lengths)[:-1])
    texts = [Tokens(each, each % 2, np.zeros_like(each)) for each in ids]
    vectors = TokenReader(Echo(), most_tokens=32, takes_types=True)(texts)
    np.testing.assert_array_equal(vectors.detach().T, np.concatenate(texts, axis=1)[:2])


def test_a_long_text_does_not_pad_short_ones():
    reader = TokenReader(Echo(), most_tokens=512, takes_types=False)
    reader.transformer.shapes.clear()
    reader([Tokens(*np.zeros((3, length), int)) for length in (10, 11, 300, 10, 12)])
    assert reader.transformer.shapes == [(1, 300), (4, 12)]
