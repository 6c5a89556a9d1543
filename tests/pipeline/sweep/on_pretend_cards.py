"""A user's system for the nodes of `pretend_cuda`. It waits for a gate, and notes where it ran and with how much."""

import json
import logging
import os
import time
from pathlib import Path

import numpy as np

from mpsim.systems import Recipe, Section, System

GB = 10**9


class Pretend(Section):
    name: str = ""
    estimate_gb: float = 1.0
    takes_gb: float = 1.0


class FirstWord:
    def predict(self, pairs, tables):
        return np.array([float(a.words[0] == b.words[0]) for a, b in zip(pairs.a, pairs.b, strict=True)])

    def save(self, folder):
        (folder / "model.json").write_text("{}")


class OnPretendCards(System):
    class Settings(Section):
        pretend: Pretend = Pretend()
        train: Recipe = Recipe()

    def estimated_gpu_memory(self, training):
        return int(self.settings.pretend.estimate_gb * GB)

    def fit(self, training, runtime):
        import torch

        own, folder, started = self.settings.pretend, Path(os.environ["HOME"]), time.monotonic()
        card = os.environ["CUDA_VISIBLE_DEVICES"] if runtime.device == "cuda" else None
        cap = torch.state.cap * torch.cuda.mem_get_info()[1] / GB if card else None
        while not (folder / "gate").exists():
            time.sleep(0.1)
        time.sleep(0.1 if own.name in ("asserts", "corrupts") else 0.5)  # their workers must find trials waiting
        note = {"name": own.name, "node": os.environ["PRETEND_CARDS"], "card": card, "cap": cap, "pid": os.getpid()}
        with (folder / "journal").open("a") as journal:
            print(json.dumps(note | {"from": started, "to": time.monotonic()}), file=journal)
        if card:
            logging.getLogger("mpsim.model").warning("The kernels failed their check.")
            if own.takes_gb > cap:
                raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB.")
            if own.name == "asserts":
                raise RuntimeError("CUDA error: device-side assert triggered")
            if own.name == "corrupts":
                torch.state.error = "CUDA error: an illegal memory access was encountered"
        return FirstWord()

    def load(self, folder, target, runtime):
        return FirstWord()
