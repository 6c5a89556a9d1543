"""Time MP-CNN's training and scoring beside the plain model and a large matrix product.

It needs torch, numpy and scipy alone. Write a workload with `mpsim bench --save-workload FILE`, and on any machine run
`python -m mpsim.model.benchmark FILE --device cuda`. With Triton, it can also count a GPU's work without a GPU.
"""

import argparse
import json
import logging
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from .files import check_format
from .limits import MOST_ROUNDS, MOST_THREADS, check_range
from .mpcnn.architecture import Architecture
from .mpcnn.build import form_for
from .mpcnn.plain import MPCNN
from .tasks.losses import loss_for
from .tasks.target import Target
from .training.batching import Batcher, EncodedPairs
from .training.isolation import standard_settings
from .training.loop import Trainer, cpu_settings, predict
from .training.recipe import PAPER, Recipe

FORMAT = 1
BATCH = 64
SCORED_PAIRS = 512
SCALED_PAIRS = 4 * BATCH  # and ten times as many
SGEMM_SIZE = {"cpu": 1024, "cuda": 8192}
RECIPES = {"fast": Recipe(epochs=1000, batch_size=BATCH), "paper": Recipe(recipe="paper", epochs=1000, **PAPER)}

Job = Callable[[], object]


@dataclass(frozen=True)
class Workload:
    """A task's training pairs and its model."""

    pairs: EncodedPairs
    tables: list[NDArray[np.float32]]
    labels: NDArray[np.float64]
    target: Target
    architecture: Architecture

    def save(self, path: Path) -> None:
        settings = {"format": FORMAT, "target": asdict(self.target), "architecture": asdict(self.architecture)}
        with path.open("wb") as file:
            np.savez(file, *self.tables, labels=self.labels, settings=json.dumps(settings), **asdict(self.pairs))

    @classmethod
    def load(cls, path: Path) -> "Workload":
        with np.load(path) as saved:
            settings = json.loads(saved["settings"].item())
            check_format(settings["format"], FORMAT)
            pairs = EncodedPairs(saved["tokens"], saved["offsets"], saved["pairs"])
            tables = [saved[f"arr_{number}"] for number in range(len(pairs.tokens))]
            target, architecture = Target(**settings["target"]), Architecture(**settings["architecture"])
            return cls(pairs, tables, saved["labels"], target, architecture)

    def lengthened(self, factor: int) -> "Workload":
        """Each sentence runs on into the next ones, so that it has more distinct words too."""
        tokens, offsets = self.pairs.tokens, self.pairs.offsets
        spans = [start + np.arange(factor * length) for start, length in zip(offsets, np.diff(offsets), strict=False)]
        longer = EncodedPairs(tokens.take(np.concatenate(spans), 1, mode="wrap"), offsets * factor, self.pairs.pairs)
        return replace(self, pairs=longer)


class Subject:
    """A fresh model at work on random pairs. Every subject draws the same ones."""

    def __init__(self, workload: Workload, recipe: str, device: torch.device, form: type[MPCNN] | None = None) -> None:
        architecture, outputs = workload.architecture, loss_for(workload.target).outputs
        dim = sum(table.shape[1] for table in workload.tables)
        torch.manual_seed(0)
        network = (form or form_for(device))(architecture, dim, outputs).to(device)
        tables = [torch.tensor(t, device=device, requires_grad=architecture.update_embeddings) for t in workload.tables]
        pairs = Batcher(workload.pairs, tables, network.shortest)
        self._trainer = Trainer(network, pairs, workload.labels, workload.target, RECIPES[recipe])
        self._workload, self._random, self._steps_done = workload, np.random.default_rng(0), 0

    def train(self, count: int = BATCH) -> None:
        self._trainer.network.train()
        for chosen in self._draw(count).reshape(-1, self._trainer.recipe.batch_size):
            self._trainer.step(chosen, self._random, self._steps_done)
            self._steps_done += 1

    def score(self, count: int = SCORED_PAIRS) -> None:
        trainer, all_pairs = self._trainer, self._workload.pairs
        chosen = replace(all_pairs, pairs=all_pairs.pairs[self._draw(count)])
        pairs = Batcher(chosen, trainer.pairs.tables, trainer.network.shortest)
        predict(trainer.network, pairs, trainer.target, torch.get_num_threads())

    def _draw(self, count: int) -> NDArray[np.int64]:
        return np.resize(self._random.permutation(len(self._workload.pairs)), count)


def median_seconds(jobs: Mapping[str, Job], rounds: int, device: torch.device, threads: int) -> dict[str, float]:
    """The jobs take turns, so that a change in the machine's pace touches all alike. A first round warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            with cpu_settings(threads):
                started = time.perf_counter()
                job()
                if device.type == "cuda":
                    torch.cuda.synchronize(device)
                seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def measure(
    workload: Workload, device: torch.device, threads: int, rounds: int, recipe: str = "fast"
) -> dict[str, float]:
    subject = Subject(workload, recipe, device)
    # Memory is read before the plain model, which needs more, exists.
    with cpu_settings(threads):
        for job in (subject.train, subject.train, subject.score, subject.train):
            job()
    peak = _peak_rss_mb()
    size = SGEMM_SIZE[device.type]
    a, b, product = torch.rand(3, size, size, device=device)
    jobs: dict[str, Job] = {
        "train": subject.train,
        "sgemm": lambda: torch.mm(a, b, out=product),
        "score": subject.score,
        "reference": Subject(workload, recipe, device, MPCNN).train,
    }
    seconds = median_seconds(jobs, rounds, device, threads)
    return {
        "train_pairs_per_s": BATCH / seconds["train"],
        "score_pairs_per_s": SCORED_PAIRS / seconds["score"],
        "reference_train_pairs_per_s": BATCH / seconds["reference"],
        "sgemm_gflops": 2 * size**3 / seconds["sgemm"] / 1e9,
        "peak_rss_mb": peak,
    }


def measure_scaling(
    workload: Workload, device: torch.device, threads: int, rounds: int, recipe: str = "fast"
) -> dict[str, float]:
    """How many times as long ten times the pairs take, and sentences of ten times the length."""
    usual, longer = Subject(workload, recipe, device), Subject(workload.lengthened(10), recipe, device)
    jobs: dict[str, Job] = {
        "train": lambda: usual.train(SCALED_PAIRS),
        "train_10x_pairs": lambda: usual.train(10 * SCALED_PAIRS),
        "train_10x_length": lambda: longer.train(SCALED_PAIRS),
        "score": lambda: usual.score(SCALED_PAIRS),
        "score_10x_pairs": lambda: usual.score(10 * SCALED_PAIRS),
        "score_10x_length": lambda: longer.score(SCALED_PAIRS),
    }
    seconds = median_seconds(jobs, rounds, device, threads)
    return {f"{name}_time": seconds[name] / seconds[name.partition("_")[0]] for name in jobs if "_" in name}


def measure_gpu_work(workload: Workload, rounds: int) -> dict[str, float]:
    """The launches and memory traffic of a training step on a GPU: medians over so many batches."""
    from .mpcnn.gpu.network import TritonMPCNN
    from .mpcnn.gpu.work import trace

    figures: dict[str, float] = {}
    for prefix, form in {"": TritonMPCNN, "reference_": MPCNN}.items():
        subject = Subject(workload, "fast", torch.device("meta"), form)
        steps = [trace(subject.train) for _ in range(rounds)]
        traffic = [sum(launch.read + launch.written for launch in step) for step in steps]
        figures[f"{prefix}launches"] = statistics.median_high(map(len, steps))
        figures[f"{prefix}gigabytes"] = statistics.median(traffic) / 1e9
    return figures


def _peak_rss_mb() -> float:
    if sys.platform == "linux":
        # getrusage would count the parent's memory at the time it started this process.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@standard_settings()
def main() -> None:
    parser = argparse.ArgumentParser(description="Time MP-CNN on a file from `mpsim bench --save-workload`.")
    parser.add_argument("workload", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--recipe", choices=RECIPES, default="fast")
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--gpu-work", action="store_true")
    options = parser.parse_args()
    if options.gpu_work and options.recipe != "fast":
        parser.error("--gpu-work counts a step of the fast recipe alone")
    try:
        check_range(options, "threads", 1, MOST_THREADS)
        check_range(options, "rounds", 1, MOST_ROUNDS)
    except ValueError as error:
        parser.error(str(error))
    try:
        torch.ones(1, device=options.device).item()
    except (RuntimeError, AssertionError) as error:  # a build without CUDA raises the second
        parser.error(f"PyTorch can't use the device {options.device}: {str(error).strip().splitlines()[0]}")
    logging.basicConfig(format="Warning: %(message)s")
    workload, device = Workload.load(options.workload), torch.device(options.device)
    if options.gpu_work:
        figures = measure_gpu_work(workload, options.rounds)
    else:
        figures = measure(workload, device, options.threads, options.rounds, options.recipe)
    if options.scaling:
        figures |= measure_scaling(workload, device, options.threads, min(options.rounds, 3), options.recipe)
    kernels = {"kernels": form_for(device).kernels} if device.type == "cuda" else {}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()} | kernels))


if __name__ == "__main__":
    main()
