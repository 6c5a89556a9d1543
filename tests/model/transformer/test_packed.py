import pytest
import torch
from tiny_encoder import tiny_encoder

from mpsim.model.transformer import memo, packed
from mpsim.model.transformer.memo import remembering
from mpsim.pipeline.embeddings.transformer import model as loading
from mpsim.pipeline.embeddings.transformer.model import Transformer

PAIRS = [
    ("w1 w2 w3", "w4"),
    ("", ""),
    ("w5 w6", "w7 w8"),
    ("w9 " * 20, "w1 w2"),
    ("w1 w2 w3", "w4"),
    ("w3", "w2 w1 w0"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"), num_hidden_layers=3)


def read(transformer, across=1.0, pairs=PAIRS):
    return transformer.reader.eval()([transformer.tokens(*pair) for pair in pairs], across)


def with_frozen_layers(folder, count, digest="one"):
    """The transformer, and a list that gets the number of tokens in each pass through its first layer."""
    transformer, tokens = Transformer(folder, digest=digest), []
    transformer.model.requires_grad_(False).encoder.layer[count:].requires_grad_()
    transformer.model.encoder.layer[0].intermediate.register_forward_hook(
        lambda _, rows, __: tokens.append(len(rows[0]))
    )
    return transformer, tokens


@pytest.mark.parametrize("architecture", ["BertModel", "RobertaModel", "XLMRobertaModel", "MPNetModel"])
@pytest.mark.parametrize("across", [1.0, 0.15])
def test_vectors_and_gradients_are_those_of_the_library(architecture, across, tmp_path, monkeypatch):
    folder = tiny_encoder(tmp_path, architecture=architecture)
    ours = Transformer(folder)
    monkeypatch.setattr(loading, "MODEL_TYPES", ())
    theirs = Transformer(folder)
    assert packed.skips_padding(ours.reader)
    assert not packed.skips_padding(theirs.reader)
    vectors = [read(each, across) for each in (ours, theirs)]
    torch.testing.assert_close(*vectors, atol=1e-5, rtol=0)
    for each in vectors:
        each.sin().sum().backward()
    gradients = ({name: weight.grad for name, weight in each.model.named_parameters()} for each in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_no_work_goes_into_padding(folder):
    transformer, tokens = with_frozen_layers(folder, 0)
    assert len(read(transformer)) == sum(tokens)


def test_frozen_layers_read_a_text_once_while_the_others_learn(folder):
    transformer, tokens = with_frozen_layers(folder, 2)
    with remembering(shared=False):
        first = read(transformer, 0.15)
        assert sum(tokens) == len(first) - len(transformer.tokens(*PAIRS[0]).ids)  # which is there twice
        with torch.no_grad():
            transformer.model.encoder.layer[2].output.dense.bias += torch.arange(16.0)
        tokens.clear()
        second = read(transformer, 0.15, PAIRS[::-1])
        assert not tokens
        assert second.requires_grad
        other_attention = read(transformer, 0.5)
    torch.testing.assert_close(second, read(transformer, 0.15, PAIRS[::-1]))
    torch.testing.assert_close(other_attention, read(transformer, 0.5))


def test_a_shared_memo_serves_copies_of_one_encoder_and_no_other(folder, monkeypatch):
    monkeypatch.setattr(memo, "_SHARED", memo.Memo())

    def tokens_read(shared, frozen=2, digest="one"):
        transformer, tokens = with_frozen_layers(folder, frozen, digest)
        with remembering(shared=shared):
            read(transformer)
        return sum(tokens)

    assert tokens_read(shared=True)
    assert not tokens_read(shared=True)
    assert tokens_read(shared=False)
    assert tokens_read(shared=True, frozen=1)
    assert tokens_read(shared=True, digest="two")


def test_a_full_memo_takes_no_more_and_changes_no_result(folder, monkeypatch):
    monkeypatch.setattr(memo, "MOST_BYTES", 1)
    transformer, _ = with_frozen_layers(folder, 2)
    with remembering(shared=False):
        found = [read(transformer) for _ in range(2)]
        assert len(memo.IN_USE.get().known) == 1
    torch.testing.assert_close(found, [read(transformer)] * 2)


@pytest.mark.parametrize("across", [1.0, 0.15])
def test_bfloat16_meets_few_shapes_and_stays_close(folder, across):
    transformer, tokens = with_frozen_layers(folder, 0)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = read(transformer, across)
    assert tokens == [64]
    torch.testing.assert_close(mixed.float(), read(transformer, across), atol=0.05, rtol=0)
