"""An encoder's own pooling and prompts, against sentence-transformers."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
import torch
from tiny_encoder import DIM, MOST_POOLED_TOKENS, tiny_encoder, tiny_sentence_encoder

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.embeddings.build import build_encoder
from mpsim.pipeline.embeddings.settings import EncoderSettings
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import EncoderSource, open_encoder, reopen_encoder

pytestmark = pytest.mark.slow  # importing the libraries takes seconds

TEXTS = ["w1 w2 w3", "", "Spelt out.", "w3", "cat.jpg", "w1 " * (MOST_POOLED_TOKENS - 4)]
FULL = "w1 " * (MOST_POOLED_TOKENS - 2)  # with [CLS] and [SEP]
PROMPTS = {"query": "w7 ", "document": "w8 w9 "}


def library(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu", local_files_only=True)


def vectors(encoder, role=None, texts=TEXTS):
    return encoder.sentence_vectors(texts, role, "cpu", 1)


def edit_json(file, edit):
    file.write_text(json.dumps(edit(json.loads(file.read_text()))))


@pytest.fixture
def with_dense(tmp_path):
    """In the files that the library writes today."""
    from sentence_transformers.base.modules import Dense

    model = library(tiny_sentence_encoder(tmp_path / "plain"))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model.append(Dense(DIM, 5))
    model.save(str(tmp_path / "dense"), create_model_card=False)
    return tmp_path / "dense"


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token", "max_tokens"])
def test_the_vectors_are_the_library_s(tmp_path, pooling, capfd):
    folder, before = tiny_sentence_encoder(tmp_path, pooling), dict(os.environ)
    capfd.readouterr()
    found = vectors(encoder := open_encoder(str(folder)))
    assert (capfd.readouterr(), dict(os.environ)) == (("", ""), before)
    np.testing.assert_allclose(found, library(folder).encode(TEXTS), atol=1e-6, strict=True)
    assert encoder.averages_tokens([*TEXTS, FULL]) == (pooling == "mean_tokens")
    assert not encoder.averages_tokens([FULL + "w2"])  # one token too many
    assert vectors(encoder, texts=[]).shape == (0, DIM)


def test_prompts_apply_by_role(tmp_path):
    folder = tiny_sentence_encoder(tmp_path, prompts=PROMPTS | {"any": "w5 "})
    edit_json(folder / "config_sentence_transformers.json", lambda config: config | {"default_prompt_name": "any"})
    encoder, model = open_encoder(str(folder)), library(folder)
    trainable = encoder.with_modules(encoder.load()).eval()
    for role, encode in {"query": model.encode_query, "document": model.encode_document, None: model.encode}.items():
        spelt_out = model.encode([PROMPTS.get(role, "w5 ") + text for text in TEXTS], prompt="")
        for found in (vectors(encoder, role), trainable(TEXTS, role).detach(), encode(TEXTS)):
            np.testing.assert_allclose(found, spelt_out, atol=1e-6)
    assert not encoder.averages_tokens(TEXTS[:1])


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token"])
def test_a_long_text_has_the_mean_of_its_parts(tmp_path, pooling):
    folder = tiny_sentence_encoder(tmp_path, pooling, PROMPTS)
    encoder, parts = open_encoder(str(folder)), [f"w{number} " * (MOST_POOLED_TOKENS - 4) for number in (1, 2, 3)]
    texts, mean = ["w4", "".join(parts), "w5"], library(folder).encode_document(parts).mean(axis=0)
    expected = library(folder).encode_document(texts)
    expected[1] = mean / np.linalg.norm(mean)
    np.testing.assert_allclose(vectors(encoder, "document", texts), expected, atol=1e-6)
    trainable = encoder.with_modules(encoder.load()).eval()
    np.testing.assert_allclose(trainable(texts, "document").detach(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "text", ["Spelt out, word by word. " * 9, "a" * 99, "你好" * 50, "w1" + " " * 999 + "w2 " * 40]
)
def test_the_parts_of_a_text_fit_and_make_it_up(tmp_path, text):
    transformer = open_encoder(str(tiny_encoder(tmp_path))).load()
    parts = transformer.parts(text, "w7 w8 ", 20)
    assert "".join(parts) == text
    assert max(len(transformer.tokens("w7 w8 " + part).ids) for part in parts) <= 20


@pytest.mark.parametrize(
    ("name", "own", "given", "expected"),
    [
        ("tiny", {"query": "w7 ", "passage": "w8 "}, {}, ("w7 ", "w8 ", "")),
        ("tiny", {"query": "w7 ", "document": "", "corpus": "w8 "}, {}, ("w7 ", "w8 ", "")),
        ("tiny", PROMPTS, {"query": "w5 "}, ("w5 ", "w8 w9 ", "w5 ")),
        ("e5-small-v2", {}, {}, ("query: ", "passage: ", "query: ")),
        ("multilingual-e5-large", None, {}, ("query: ", "passage: ", "query: ")),
        ("models--intfloat--e5-base/snapshots/0a1b", {}, {}, ("query: ", "passage: ", "query: ")),
        ("e5-small-v2", {}, {"query": "", "document": ""}, ("", "", "")),
        ("multilingual-e5-large-instruct", {}, {}, ("", "", "")),
        ("e5-small-runs/tiny", {}, {}, ("", "", "")),
    ],
)
def test_each_role_gets_its_makers_prompt_or_the_given_one(tmp_path, name, own, given, expected):
    folder = tiny_encoder(tmp_path / name) if own is None else tiny_sentence_encoder(tmp_path / name, prompts=own)
    built = build_encoder(EncoderSettings(model=name, prompts=given), tmp_path)
    built.table.save(tmp_path / "copy")
    copy = reopen_encoder(EncoderSource.model_validate_json(built.source.model_dump_json()), tmp_path / "copy")
    for role, prompt in zip(("query", "document", None), expected, strict=True):
        spelt_out = library(folder).encode([prompt + text for text in TEXTS[:3]], prompt="")
        for encoder in (built.table, copy):
            np.testing.assert_allclose(vectors(encoder, role, TEXTS[:3]), spelt_out, atol=1e-6)


def test_a_source_that_was_stored_without_prompts_gets_none(tmp_path):
    folder = tiny_sentence_encoder(tmp_path / "e5-small")
    stored = build_encoder(EncoderSettings(model=str(folder)), tmp_path).source.model_dump(exclude={"prompts"})
    found = vectors(reopen_encoder(EncoderSource(**stored)), "query")
    np.testing.assert_allclose(found, library(folder).encode(TEXTS), atol=1e-6)


@pytest.mark.parametrize(
    ("lost", "message"), [("modules.json", "but no modules.json"), ("1_Pooling/config.json", "1_Pooling has no config")]
)
def test_a_folder_that_lacks_a_file_of_its_pooling_is_refused(tmp_path, lost, message):
    (tiny_sentence_encoder(tmp_path) / lost).unlink()
    with pytest.raises(UserError, match=message):
        vectors(open_encoder(str(tmp_path)))


def test_a_dense_module_applies_even_from_a_pickle_without_files(with_dense):
    expected, encoder = library(with_dense).encode(TEXTS), open_encoder(str(with_dense))
    assert not encoder.averages_tokens(TEXTS[:1])
    pickled = pickle.dumps(encoder)
    shutil.rmtree(with_dense)
    assert expected.shape == (len(TEXTS), 5)
    np.testing.assert_allclose(vectors(pickle.loads(pickled)), expected, atol=1e-6)


def test_a_model_without_modules_gives_the_mean_of_all_its_tokens(tmp_path):
    encoder, texts = open_encoder(str(tiny_encoder(tmp_path))), [*TEXTS, "w1 " * 100 + "w2"]
    means = [tokens.mean(axis=0) for tokens in encoder.token_vectors(texts, "cpu", 1)]
    np.testing.assert_allclose(vectors(encoder, texts=texts), means, atol=1e-6)
    assert encoder.averages_tokens(texts)


def test_a_stored_source_finds_the_encoder_as_it_was_used(tmp_path):
    def build():
        return build_encoder(EncoderSettings(model=str(tmp_path)), tmp_path)

    tiny_encoder(tmp_path)
    without = build()
    tiny_sentence_encoder(tmp_path, "cls_token")
    pooled = build()
    assert pooled.source.checksum == without.source.checksum
    assert not np.allclose(vectors(pooled.table), vectors(without.table), atol=0.1)
    for used in (without, pooled):
        np.testing.assert_array_equal(vectors(reopen_encoder(used.source)), vectors(used.table))
    tiny_sentence_encoder(tmp_path, "max_tokens")
    with pytest.raises(UserError, match="the files of its pooling or its prompts have changed"):
        reopen_encoder(pooled.source)


@pytest.mark.parametrize("module", ["own.Pooling", "sentence_transformers.models.WordEmbeddings"])
def test_a_module_that_could_run_other_code_is_refused(tmp_path, module):
    folder = tiny_sentence_encoder(tmp_path)
    edit_json(folder / "modules.json", lambda modules: [modules[0], modules[1] | {"type": module}])
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    encoder = open_encoder(str(folder))
    with pytest.raises(UserError, match=f"modules.json names {module}"):
        vectors(encoder)
    assert not (folder / "ran").exists()
    assert encoder.token_vectors(["w1"], "cpu", 1)[0].shape == (3, DIM)  # these need no module


def test_a_module_s_pickled_weights_are_refused(with_dense):
    (with_dense / "3_Dense/model.safetensors").rename(with_dense / "3_Dense/pytorch_model.bin")
    with pytest.raises(UserError, match="its module 3_Dense has no safetensors weights"):
        vectors(open_encoder(str(with_dense)))


def test_a_damaged_pooling_is_explained(tmp_path):
    (tiny_sentence_encoder(tmp_path) / "1_Pooling/config.json").write_text("{")
    with pytest.raises(UserError, match=r"can't be used: .* fetch it again"):
        vectors(open_encoder(str(tmp_path)))


def test_no_file_can_send_for_a_kernel(tmp_path):
    folder, kernel = tiny_sentence_encoder(tmp_path), {"attn_implementation": "owner/kernel"}
    expected = vectors(open_encoder(str(folder)))
    edit_json(folder / "config.json", lambda config: config | kernel)
    asked = {"model_kwargs": kernel | {"use_kernels": True, "kernel_config": {}}, "config_kwargs": kernel}
    edit_json(folder / "sentence_bert_config.json", lambda config: config | asked)
    np.testing.assert_array_equal(vectors(open_encoder(str(folder))), expected)
