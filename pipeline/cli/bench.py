"""The command that measures MP-CNN's speed."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mpsim.model.limits import MOST_ROUNDS, MOST_THREADS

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
}


@app.command()
def bench(
    task: Annotated[str, typer.Option(help="sick, msrvid or msrp.")] = "sick",
    threads: Annotated[int, typer.Option(min=1, max=MOST_THREADS, help="CPU threads.")] = 1,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    rounds: Annotated[
        int, typer.Option(min=1, max=MOST_ROUNDS, help="Each figure is the median of so many timings.")
    ] = 7,
    scaling: Annotated[bool, typer.Option("--scaling", help="Also time 10× the pairs and 10× the length.")] = False,
    sample: Annotated[bool, typer.Option("--sample", help="Use the bundled sample, with no download.")] = False,
    save_workload: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Only write the pairs and vectors, to time on another machine.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Time MP-CNN's training and scoring on this machine."""
    from mpsim.pipeline.trained.benchmark import bench, workload_of

    if save_workload:
        workload_of(task, "sample" if sample else "public").save(save_workload)
        return
    figures = bench(task, "sample" if sample else "public", device, threads, rounds, scaling)
    print(json.dumps(figures) if as_json else "\n".join(f"{_LABELS[k]:<44}{v:>10,.1f}" for k, v in figures.items()))
