"""The command that measures MP-CNN's speed."""

import json
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mpsim.model.limits import MOST_ROUNDS, MOST_THREADS
from mpsim.pipeline.core.errors import UserError

if TYPE_CHECKING:
    from mpsim.pipeline.data.corpora.catalogue import DownloadSource

app = typer.Typer()

_LABELS = {
    "train_pairs_per_s": "Training, pairs/s",
    "score_pairs_per_s": "Scoring, pairs/s",
    "reference_train_pairs_per_s": "Training the plain PyTorch model, pairs/s",
    "sgemm_gflops": "SGEMM, GFLOP/s",
    "peak_rss_mb": "Peak memory, MB",
    "train_10x_pairs_time": "Training on 10× the pairs, × the time",
    "train_10x_length_time": "Training on 10× the length, × the time",
    "score_10x_pairs_time": "Scoring 10× the pairs, × the time",
    "score_10x_length_time": "Scoring 10× the length, × the time",
    "kernels": "Kernels",
    "launches": "Launches of a training step",
    "gigabytes": "Its memory traffic, GB",
    "reference_launches": "Launches of the plain PyTorch model",
    "reference_gigabytes": "Its memory traffic, GB",
}


class Recipe(StrEnum):
    """The values of `train.recipe`."""

    FAST = "fast"
    PAPER = "paper"


@app.command()
def bench(
    task: Annotated[str, typer.Option(help="A built-in task, such as sick, msrvid or msrp.")] = "sick",
    recipe: Annotated[
        Recipe, typer.Option(help="fast is Adam on batches; paper is SGD on one pair a step.")
    ] = Recipe.FAST,
    threads: Annotated[int, typer.Option(min=1, max=MOST_THREADS, help="CPU threads.")] = 1,
    device: Annotated[str, typer.Option(help="cpu, cuda, cuda:N or auto.")] = "cpu",
    rounds: Annotated[
        int, typer.Option(min=1, max=MOST_ROUNDS, help="Each figure is the median of so many timings.")
    ] = 7,
    scaling: Annotated[bool, typer.Option("--scaling", help="Also time 10× the pairs and 10× the length.")] = False,
    gpu_work: Annotated[
        bool, typer.Option("--gpu-work", help="Only count a GPU training step's launches and bytes. Needs no GPU.")
    ] = False,
    sample: Annotated[bool, typer.Option("--sample", help="Use the bundled sample, with no download.")] = False,
    save_workload: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Only write the pairs and vectors, to time on another machine.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Time MP-CNN's training and scoring on this machine."""
    from mpsim.pipeline.core.gpus import choose_device
    from mpsim.pipeline.trained.benchmark import bench, workload_of

    source: DownloadSource = "sample" if sample else "public"
    if gpu_work and (scaling or save_workload):
        raise UserError("--gpu-work only counts, so it goes with neither --scaling nor --save-workload.")
    if recipe != Recipe.FAST and (gpu_work or save_workload):
        raise UserError(f"--recipe {recipe} is for timings, so it goes with neither --gpu-work nor --save-workload.")
    if gpu_work and not find_spec("triton"):
        raise UserError("--gpu-work needs Triton, which is made for Linux. There, run `pip install triton`.")
    if save_workload:
        workload_of(task, source).save(save_workload)
        return
    options = ["--gpu-work"] if gpu_work else [f"--device={choose_device(device)}", f"--threads={threads}"]
    if scaling:
        options.append("--scaling")
    figures = bench(task, source, [*options, f"--recipe={recipe}", f"--rounds={rounds}"])
    lines = (f"{_LABELS[name]:<44}{value:>10{_format(name, value)}}" for name, value in figures.items())
    print(json.dumps(figures) if as_json else "\n".join(lines))


def _format(name: str, value: float | str) -> str:
    return "" if not isinstance(value, float) else ",.2f" if name.endswith("gigabytes") else ",.1f"
