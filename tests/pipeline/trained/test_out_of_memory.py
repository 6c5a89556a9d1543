"""Wherever memory runs out, the message says so, with a remedy, and never blames the model's files."""

import sys

import pandas as pd
import pytest
import torch
from own_pairs import run, train
from tiny_encoder import tiny_encoder

from mpsim import UserError, load
from mpsim.pipeline.cli import main
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.saved.mlflow_model import _load_pyfunc
from mpsim.pipeline.trained.mlflow_log import COLUMNS
from mpsim.pipeline.trial.run import failed_result

WORD_NETWORK = "mpsim.pipeline.systems.word_network"
LOADING, SCORING = f"{WORD_NETWORK}.load_file", "mpsim.model.training.loop.predict"
SAVING, STEPPING = f"{WORD_NETWORK}.save_file", "mpsim.model.training.loop.Trainer.step"
BRIEFLY = "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 4 GiB of which 1 GiB is free"
ON_A_GPU = f"{BRIEFLY}. Free some of the GPU's memory, or use the CPU: --device cpu or, in Python, device='cpu'."


def full_gpu(*_, **__):
    raise torch.OutOfMemoryError(f"{BRIEFLY}. Of the allocated memory 3 GiB is allocated by PyTorch.")


def full_host(*_, **__):
    torch.empty(2**55)


def message_of(call, *arguments, **options):
    with pytest.raises(UserError) as caught:
        call(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(("place", "activity"), [(LOADING, "Loading the model"), (SCORING, "Scoring")])
def test_every_use_of_a_saved_model(graded, monkeypatch, place, activity):
    monkeypatch.setattr(place, full_gpu)
    messages = {
        message_of(run, "score", graded.model, "a", "b"),
        message_of(run, "evaluate", graded.model, graded.test),
        message_of(run, "compare", graded.model, graded.model, graded.test),
        message_of(lambda: load(graded.model).score([("a", "b")])),
        message_of(lambda: load(graded.model).evaluate([("a", "b")], [1])),
    }
    assert messages == {f"{activity} ran out of memory: {ON_A_GPU}"}


@pytest.mark.parametrize("place", [LOADING, "mpsim.pipeline.embeddings.pretrained.load_table"])
def test_the_host_s_memory_has_its_own_remedy(graded, monkeypatch, place):
    monkeypatch.setattr(place, full_host)
    message = message_of(load, graded.model)
    assert message.startswith("Loading the model ran out of memory: ")
    assert message.endswith("Close other programs, or use a machine with more memory.")


def test_a_fault_of_the_device_is_not_damage_either(graded, monkeypatch):
    def broken(*_):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(LOADING, broken)
    with pytest.raises(torch.AcceleratorError):
        load(graded.model)


def test_saving_leaves_nothing_behind(graded, monkeypatch, tmp_path):
    monkeypatch.setattr(SAVING, full_gpu)
    message = message_of(run, "export", graded.model, "--out", tmp_path / "copy")
    assert message == f"Saving the model ran out of memory: {ON_A_GPU}"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("place", "activity"), [(STEPPING, "The training"), (SCORING, "Scoring"), (SAVING, "Saving the model")]
)
def test_a_smaller_batch_is_advised_only_where_it_helps(graded, vectors, monkeypatch, tmp_path, place, activity):
    monkeypatch.setattr(place, full_gpu)
    message = message_of(train, graded.test, tmp_path / "model", "--set", "train.epochs=1", vectors=vectors)
    assert message.startswith(f"{activity} ran out of memory: {BRIEFLY}.")
    assert ("train.batch_size" in message) == (place == STEPPING)


def test_a_server_does_not_blame_the_request(graded, monkeypatch):
    from mlflow.exceptions import MlflowException

    monkeypatch.setattr(SCORING, full_gpu)
    with pytest.raises(MlflowException, match="Scoring ran out of memory") as caught:
        _load_pyfunc(str(graded.model)).predict(pd.DataFrame([["a", "b"]], columns=COLUMNS))
    assert caught.value.get_http_status_code() == 503


def test_anywhere_else_in_a_command(graded, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.trained.model.read_pairs", full_host)
    monkeypatch.setattr("mpsim.pipeline.cli.collect_garbage_seldom", lambda: None)
    monkeypatch.setattr(sys, "argv", ["mpsim", "evaluate", str(graded.model), str(graded.test)])
    with pytest.raises(SystemExit, match=r"^Error: The command ran out of memory: "):
        main()


@pytest.mark.slow
@pytest.mark.parametrize("place", ["_load_tokenizer", "mpsim.model.transformer.token_reader._as_biases"])
def test_an_encoder_is_neither_called_unusable_nor_read_another_way(monkeypatch, tmp_path, place):
    folder = str(tiny_encoder(tmp_path))
    monkeypatch.setattr(place if "." in place else f"mpsim.pipeline.embeddings.transformer.model.{place}", full_gpu)
    with pytest.raises(torch.OutOfMemoryError) as caught:
        open_encoder(folder)
    assert failed_result(caught.value).outcome == "out_of_memory"
