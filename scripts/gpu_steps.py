"""The checks of gpu_check.py that need no pytest: `python gpu_steps.py DEVICE STEP`. The device `cpu` rehearses."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import torch

from mpsim.model.benchmark import BATCH, Workload, measure
from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.build import form_for
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import PADDING, EncodedPairs

_PAIRS, _ROUNDS = 4000, 15
# Round figures for each task: its target, its model, the words of a sentence, and each table's rows and columns.
_SHAPES = {
    "SICK": (Target("graded", 1, 5), Architecture(), 10, [(2200, 300)]),
    "MSRP": (Target("binary"), Architecture(update_embeddings=True, hidden_units=250), 22, [(14000, 325), (50, 200)]),
}


def card(device: torch.device) -> None:
    if shutil.which("nvidia-smi"):
        subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version,memory.used,memory.total", "--format=csv"])
    else:
        print("The driver's version is unknown: there is no nvidia-smi.")
    print(
        f"torch {torch.__version__} was built {f'for CUDA {cuda}' if (cuda := torch.version.cuda) else 'without CUDA'}."
    )
    if device.type == "cuda":
        if not torch.cuda.is_available():
            sys.exit("PyTorch finds no CUDA GPU.")
        own = torch.cuda.get_device_properties(device)
        print(f"It has code for {' '.join(torch.cuda.get_arch_list())}, and cuDNN {torch.backends.cudnn.version()}.")
        print(f"It uses {own.name}: sm_{own.major}{own.minor}, {own.total_memory / 1e9:.0f} GB.")
    ones = torch.ones(8, 8, device=device)
    if (ones @ ones).sum().item() != 8**3:  # a card that is too old for torch fails only here
        sys.exit("A matrix product is wrong.")


def kernels(device: torch.device) -> None:
    from mpsim.model.mpcnn.gpu.check import check

    check(device)


def speed(device: torch.device) -> None:
    name, rehearsal = form_for(device).kernels, device.type == "cpu"
    print(f"Pairs/s on random sentences shaped like each task's, in batches of {BATCH}. Kernels: {name}.")
    if rehearsal:
        print("The model is tiny, so these are not MP-CNN's speeds.")
    print("task   training  plain model   ratio    scoring  SGEMM GFLOP/s")
    for task in _SHAPES:
        figures = measure(_workload(task, rehearsal), device, threads=1, rounds=1 if rehearsal else _ROUNDS)
        fast, plain = figures["train_pairs_per_s"], figures["reference_train_pairs_per_s"]
        scoring, sgemm = figures["score_pairs_per_s"], figures["sgemm_gflops"]
        print(f"{task} {fast:10,.0f} {plain:12,.0f} {fast / plain:7.1f} {scoring:10,.0f} {sgemm:14,.0f}")
    if name == "plain":
        sys.exit("The kernels did not run, so every figure is the plain model's.")


def _workload(task: str, tiny: bool) -> Workload:
    """No corpus is at hand, so words are drawn by Zipf's law: the kernels' work depends on how often they recur."""
    target, architecture, length, shapes = _SHAPES[task]
    if tiny:
        architecture, shapes = replace(architecture, per_dimension_filters=1), [(rows, 2) for rows, _ in shapes]
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, *(1 + random.poisson(length - 1, 2 * _PAIRS))])
    tokens, tables = [], []
    for rows, columns in shapes:
        frequencies = 1 / np.arange(1, rows + 1)
        tokens.append(1 + random.choice(rows, offsets[-1], p=frequencies / frequencies.sum()))
        tables.append(np.insert(random.normal(0, 0.3, (rows, columns)), PADDING, 0, axis=0).astype(np.float32))
    pairs = EncodedPairs(np.stack(tokens), offsets, np.arange(2 * _PAIRS).reshape(-1, 2))
    return Workload(pairs, tables, random.uniform(target.low, target.high, _PAIRS).round(), target, architecture)


if __name__ == "__main__":
    {"card": card, "kernels": kernels, "speed": speed}[sys.argv[2]](torch.device(sys.argv[1]))
