import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_encoder import DIM, MOST_TOKENS, tiny_encoder

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import EncoderSource, open_encoder, reopen_encoder
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.mpcnn import MPCNNSystem

pytestmark = pytest.mark.slow  # importing transformers takes seconds

TEXTS = ["w1 w2 w3", "", "A longer text, spelt out.", "w3", "w1 w2 w3 w4"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "tiny")


@pytest.fixture(scope="module")
def encoder(original):
    return open_encoder(str(original))


@pytest.fixture
def hub(original, tmp_path, monkeypatch):
    """The client's settings, with an empty cache and a hub that refuses connections."""
    from huggingface_hub import constants

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield constants


def vectors(encoder, texts=TEXTS):
    return encoder.token_vectors(texts, "cpu", 1)


def edit_weights(folder, edit):
    save_file(edit(load_file(folder / "model.safetensors")), folder / "edited", metadata={"format": "pt"})
    (folder / "edited").replace(folder / "model.safetensors")


def test_the_modules_import_neither_torch_nor_transformers():
    code = (
        "import sys, mpsim.pipeline.systems.cross_encoder; sys.exit(bool({'torch', 'transformers'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_batch_gives_what_the_library_gives_for_each_text_alone(encoder, original):
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(original, use_kernels=False), AutoTokenizer.from_pretrained(original)
    for text, found in zip(TEXTS, vectors(encoder), strict=True):
        expected = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0]
        np.testing.assert_allclose(found, expected.detach(), atol=1e-5, strict=True)
    assert (encoder.dim, encoder.source) == (DIM, f"{original} ({model.num_parameters():,} weights)")
    assert vectors(encoder, []) == []


def test_a_text_too_long_for_the_model_loses_no_token(folder):
    from tokenizers import Tokenizer

    cutting = Tokenizer.from_file(str(folder / "tokenizer.json"))
    cutting.enable_truncation(8)
    cutting.save(str(folder / "tokenizer.json"))
    start = "w1 " * 3 * MOST_TOKENS
    one, other = vectors(open_encoder(str(folder)), [start + "w2", start + "w3"])
    assert one.shape == (3 * MOST_TOKENS + 3, DIM)
    assert not np.allclose(one[-2], other[-2], atol=1e-2)


def test_opens_quietly_from_a_relative_folder(folder, capfd, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    edit_weights(folder, lambda weights: {name: each for name, each in weights.items() if "pooler" not in name})
    capfd.readouterr()
    before = dict(os.environ)
    assert open_encoder("tiny", folder.parent).name == "tiny"
    assert capfd.readouterr() == ("", "")
    assert os.environ == before


def test_the_digest_follows_the_content(encoder, folder, tmp_path):
    encoder.save(tmp_path / "new" / "copy")
    (tmp_path / "new" / "copy" / "README.md").write_text("No part of the model.")
    assert open_encoder("new/copy", tmp_path).digest == encoder.digest
    edit_weights(folder, lambda weights: {name: each * 2 for name, each in weights.items()})
    assert open_encoder(str(folder)).digest != encoder.digest


def test_a_pickle_needs_no_file(encoder, folder):
    pickled = pickle.dumps(open_encoder(str(folder)))
    shutil.rmtree(folder)
    copy = pickle.loads(pickled)
    assert copy.digest == encoder.digest
    np.testing.assert_array_equal(np.concatenate(vectors(copy)), np.concatenate(vectors(encoder)))


def test_mpcnn_trains_on_the_token_vectors(encoder, toy_task):
    task, curve = toy_task(), []
    settings = MPCNNSystem.Settings(mpcnn={"inputs": ["encoder"], "per_dimension_filters": 2}, train={"epochs": 3})
    MPCNNSystem(settings).fit(
        Training(task.target, task.train, task.dev, {"encoder": encoder}, 0),
        Runtime(on_epoch=lambda point, model: curve.append(point)),
    )
    assert curve[-1]["train_loss"] < curve[0]["train_loss"]


def test_pickled_weights_are_refused(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match="has no safetensors weights"):
        open_encoder(str(folder))


def test_a_model_that_needs_its_own_code_is_refused(folder):
    (folder / "config.json").write_text('{"model_type": "homemade", "auto_map": {"AutoConfig": "own.Config"}}')
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    with pytest.raises(UserError, match="contains custom code"):
        open_encoder(str(folder))
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no tokenizer"),
        (lambda folder: (folder / "tokenizer.json").write_text("{}"), "can't be used"),
        (lambda folder: (folder / "config.json").write_text("{"), r"tiny/config\.json"),
        (lambda folder: os.truncate(folder / "model.safetensors", 999), "can't be used"),
        (lambda folder: edit_weights(folder, lambda weights: dict(sorted(weights.items())[1:])), "tensors are missing"),
    ],
)
def test_a_damaged_folder_is_explained(folder, damage, message):
    damage(folder)
    with pytest.raises(UserError, match=message):
        open_encoder(str(folder))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("tiny/config.json", "is a file. Name the folder"),
        ("./models/absent", "There is no folder .*absent, and .* is not a model's name"),
        ("owner/model", r"the download of 'owner/model' from http://127\.0\.0\.1.* failed: .* name its folder"),
    ],
)
def test_a_model_that_is_not_there_is_explained(hub, folder, model, message):
    with pytest.raises(UserError, match=message):
        open_encoder(model, folder.parent)


def test_a_name_that_the_hub_lacks_is_explained_and_asked_for_without_telemetry(hub, monkeypatch):
    from huggingface_hub.utils import are_progress_bars_disabled

    monkeypatch.setattr(hub, "HF_HUB_DISABLE_TELEMETRY", False)
    seen = []

    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(("torch" in self.headers["User-Agent"], are_progress_bars_disabled()))
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setattr(hub, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(UserError, match=r"offers no model 'owner/absent'\. Check the spelling"):
            open_encoder("owner/absent")
    assert seen == [(False, True)]
    assert not hub.HF_HUB_DISABLE_TELEMETRY
    assert not are_progress_bars_disabled()


def test_no_load_switches_on_the_hub_s_kernels(encoder, tmp_path):
    """With them, a model on a GPU would ask the hub at each change of mode. On a CPU only the switch shows."""
    (first := encoder.load()).save(tmp_path)
    for loaded in (first, type(first)(tmp_path)):
        assert not loaded.reader.transformer.use_kernels


@pytest.mark.parametrize("attention", ["owner/kernel", "flash_attention_2", "eager"])
def test_a_config_can_t_send_for_an_attention_kernel(hub, folder, attention):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"attn_implementation": attention}))
    used = open_encoder(str(folder)).load().reader.transformer.config._attn_implementation
    assert used == ("eager" if attention == "eager" else "sdpa")


def test_a_cached_model_needs_no_hub(hub, encoder, tmp_path):
    cached, commit = tmp_path / "cache" / "models--owner--tiny", "a" * 40
    encoder.save(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    (cached / ".no_exist" / commit).mkdir(parents=True)
    (cached / ".no_exist" / commit / "modules.json").touch()
    assert open_encoder("owner/tiny").digest == encoder.digest


def test_a_model_that_was_cached_without_its_pooling_is_refused_offline(hub, encoder, monkeypatch):
    import huggingface_hub

    def snapshot_download(name, allow_patterns, **options):
        if "modules.json" in allow_patterns:
            raise huggingface_hub.errors.IncompleteSnapshotError("modules.json is missing", encoder.name)
        return encoder.name

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    without_modules = EncoderSource(description="", checksum=encoder.digest, encoder="owner/tiny")
    assert reopen_encoder(without_modules).digest == encoder.digest
    with pytest.raises(UserError, match=r"lacks the files of its pooling, .* Try again with a connection"):
        open_encoder("owner/tiny")


def test_so_is_an_encoder_that_another_program_cached_file_by_file(hub, encoder, tmp_path):
    cached, commit = tmp_path / "cache" / "models--owner--tiny", "a" * 40
    encoder.save(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    with pytest.raises(UserError, match=f"lacks the files of its pooling.* name the folder .*{commit}"):
        open_encoder("owner/tiny")
    assert open_encoder(str(cached / "snapshots" / commit)).digest == encoder.digest
    config = cached / "snapshots" / commit / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"architectures": ["BertForMaskedLM"]}))
    assert not open_encoder("owner/tiny").has_pooling
