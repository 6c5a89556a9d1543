"""A tiny BERT with random weights, so that no test downloads a model."""

import string

import pytest

DIM, LAYERS, MOST_TOKENS = 16, 2, 48

_WORDS = [f"w{number}" for number in range(40)]  # the toy task's; any other word is spelt out
_CHARACTERS = string.ascii_lowercase + string.digits + ".,"
_VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS, *_CHARACTERS, *(f"##{c}" for c in _CHARACTERS)]


def tiny_encoder(folder, seed=0):
    """Write the model and its tokenizer into `folder`, and return it. Skips the test without the extra."""
    transformers = pytest.importorskip("transformers", reason="needs the extra mpsim[transformers]")
    import torch

    config = transformers.BertConfig(
        vocab_size=len(_VOCABULARY),
        hidden_size=DIM,
        num_hidden_layers=LAYERS,
        num_attention_heads=2,
        intermediate_size=2 * DIM,
        max_position_embeddings=MOST_TOKENS,
        initializer_range=0.1,  # large enough for context to matter
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={token: row for row, token in enumerate(_VOCABULARY)}).save_pretrained(folder)
    return folder
