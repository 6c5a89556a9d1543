"""A tiny BERT with random weights, so that no test downloads a model."""

import json
import string

DIM, LAYERS, MOST_TOKENS, MOST_POOLED_TOKENS = 16, 2, 48, 32
# For a ModernBERT whose second layer sees 4 tokens to either side.
SLIDING = {"local_attention": 8, "bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}

_WORDS = [f"w{number}" for number in range(40)]  # the toy task's; any other word is spelt out
_CHARACTERS = string.ascii_lowercase + string.digits + ".,"
_VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS, *_CHARACTERS, *(f"##{c}" for c in _CHARACTERS)]


def tiny_encoder(folder, seed=0, architecture="BertModel", **changes):
    """Write the model and its tokenizer into `folder`, and return it."""
    import torch
    import transformers

    model = getattr(transformers, architecture)
    config = {
        "vocab_size": len(_VOCABULARY),
        "hidden_size": DIM,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 2,
        "intermediate_size": 2 * DIM,
        "max_position_embeddings": MOST_TOKENS,
        "initializer_range": 0.1,  # large enough for context to matter
        "pad_token_id": 0,
    }
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model(model.config_class(**config | changes)).save_pretrained(folder)
    tokenizer = transformers.BertTokenizer(vocab={token: row for row, token in enumerate(_VOCABULARY)})
    if not architecture.startswith("Bert"):
        tokenizer = transformers.BertTokenizer(vocab=tokenizer.vocab, model_input_names=["input_ids", "attention_mask"])
    tokenizer.save_pretrained(folder)
    return folder


def tiny_classifier(folder, labels=("LABEL_0",), family="Bert", **changes):
    """The same model with a head, as a reranker or an NLI model is published."""
    architecture = f"{family}ForSequenceClassification"
    return tiny_encoder(folder, 0, architecture, id2label=dict(enumerate(labels)), initializer_range=0.3, **changes)


def tiny_sentence_encoder(folder, pooling="mean_tokens", prompts=None):
    """The same model with a pooling, a normalisation and `prompts`, in the files that the hub's older models have."""
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    files = {
        "modules.json": [
            {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{name}"}
            for number, (name, path) in enumerate(paths.items())
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": DIM, "pooling_mode_mean_tokens": False}
        | {f"pooling_mode_{pooling}": True},
        "sentence_bert_config.json": {"max_seq_length": MOST_POOLED_TOKENS, "do_lower_case": False},
        "config_sentence_transformers.json": {"prompts": prompts or {}},
    }
    (tiny_encoder(folder) / "1_Pooling").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
