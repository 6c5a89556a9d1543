"""A training step of a cross-encoder never waits for its device."""

import numpy as np
import pytest
import torch
from tiny_encoder import MOST_TOKENS, tiny_classifier
from torch.overrides import TorchFunctionMode

from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import upload
from mpsim.model.training.loop import Trainer
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import CrossTuning
from mpsim.model.transformer.networks import JoinedPairs
from mpsim.pipeline.embeddings.transformer.model import Transformer
from mpsim.pipeline.systems.cross_encoder import new_network

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(("head", "across"), [("cosine", 0.15), ("first_token", 1), ("published", 1)]),
]

TEXTS = [("w1 w2", "w3"), ("w4", "w5 " * 2 * MOST_TOKENS), ("", "w1")]


class Copies(TorchFunctionMode):
    """Notes whether each copy from the host to the device is one that would block on a GPU."""

    def __init__(self):
        super().__init__()
        self.blocking = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs := kwargs or {}))
        copies = func in (torch.tensor, torch.as_tensor, torch.Tensor.to)
        if copies and result.is_meta and not getattr(args[0], "is_meta", False):
            self.blocking.append(not kwargs.get("non_blocking"))
        return result


def trainer_on(device, folder, head, across):
    transformer, target = Transformer(tiny_classifier(folder), with_head=head == "published"), Target("binary")
    network = new_network(transformer, CrossTuning(head=head, attention_across=across), target).to(device)
    pairs = JoinedPairs(TEXTS, transformer.tokens, torch.device(device))
    return Trainer(network, pairs, np.array([0.0, 1.0, 0.0]), target, Recipe())


def test_a_forward_pass_makes_no_blocking_copy_and_reads_nothing_back(tmp_path, head, across):
    trainer, chosen = trainer_on("meta", tmp_path, head, across), np.arange(3)  # whose tensors have no values to read
    with Copies() as copies:
        upload(chosen, trainer.pairs.device)
        trainer.network(trainer.pairs.batch(chosen))
    assert set(copies.blocking) == {False}


def test_a_step_never_waits_for_the_gpu(cuda, tmp_path, head, across):
    trainer = trainer_on(cuda, tmp_path, head, across)
    trainer.step(np.arange(3), np.random.default_rng(0), steps_done=0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(np.arange(3), np.random.default_rng(0), steps_done=1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
