"""A user's system for the nodes of `pretend_cuda`. It waits for a gate, and notes where it ran and with how much."""

import json
import logging
import os
import signal
import time
from pathlib import Path

import numpy as np

from mpsim.systems import Section, System

GB = 10**9


class Pretend(Section):
    name: str = ""
    takes_gb: float = 1.0


class FirstWord:
    def predict(self, pairs, tables):
        return np.array([float(a.words[0] == b.words[0]) for a, b in zip(pairs.a, pairs.b, strict=True)])

    def save(self, folder):
        (folder / "model.json").write_text("{}")


class OnPretendGpus(System):
    class Settings(Section):
        pretend: Pretend = Pretend()

    def estimated_gpu_memory(self, training):
        """A hook of earlier releases, which a user's class may still have."""
        return GB

    def fit(self, training, runtime):
        import torch

        own, folder, started = self.settings.pretend, Path(os.environ["HOME"]), time.monotonic()
        while runtime.device == "cpu" or not (folder / "gate").exists():  # the old GPU's node is to be removed
            time.sleep(0.1)
        time.sleep(0.2)  # so that trials overlap
        cap = torch.state.cap * torch.cuda.mem_get_info()[1] / GB
        note = {"name": own.name, "gpu": os.environ["CUDA_VISIBLE_DEVICES"], "cap": cap, "pid": os.getpid()}
        with (folder / "journal").open("a") as journal:
            print(json.dumps(note | {"from": started, "to": time.monotonic()}), file=journal)
        logging.getLogger("mpsim.model").warning("The kernels failed their check.")
        if own.takes_gb > cap:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        if own.name in ("asserts", "corrupts"):
            torch.state.error = "CUDA error: device-side assert triggered"
        if own.name == "asserts":
            raise RuntimeError(torch.state.error)
        if own.name == "pauses":
            breakpoint()
        if own.name == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        return FirstWord()

    def load(self, folder, target, runtime):
        return FirstWord()
