"""Set `mpsim train` and `mpsim tune --minutes 10` beside sentence-transformers' trainers, by score and CPU time.

    pip install 'sentence-transformers[train]'
    python benchmarks/training.py FOLDER [--job NAME] [--trainer NAME] [--seeds 3] [--split dev]

Each run is a new process, timed from its start until its model is saved. Scoring comes after that.
Trainers get one thread. `tune` has the last core for its minutes, so keep that idle.
Results are added to FOLDER/results.jsonl. A run that is there is not repeated, and its model serves the other split.
The published runs are in training.jsonl, beside this file: to add seeds to them, start from a copy of that.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAIRS = 2000
JOBS = {"stsb": "pearson", "msrp": "roc_auc", "wikiqa": "map", "rare": "pr_auc", "positives": "mrr"}
TRAINERS = ("train", "tune", "untrained", "bi_encoder", "cross_encoder")
# Those of the library's example for the STS Benchmark, which leaves the learning rate at its default.
PEER = {"num_train_epochs": 4, "per_device_train_batch_size": 16, "learning_rate": 5e-5, "warmup_steps": 0.1}


def corpus(task, folder):
    """A built-in task's splits, each as a frame."""
    from mpsim.pipeline.core.files import PACKAGE_ROOT
    from mpsim.pipeline.data.corpora.download import download
    from mpsim.pipeline.data.task_files import read_task
    from mpsim.pipeline.workspace.params import load_params

    settings = load_params(PACKAGE_ROOT / "params.yaml").known_tasks[task]
    download(task, "public", folder / "data" / "raw")
    frames = {}
    for split, (reading,) in read_task(task, settings, folder / settings.folder).items():
        pairs = reading.pairs
        frames[split] = pd.DataFrame({"sentence1": pairs.a, "sentence2": pairs.b, "label": pairs.labels})
    return frames


def job_splits(job, folder):
    """The pairs to learn from, and those of `dev` and `test`. Where a corpus has few dev pairs, unused ones serve."""
    frames = corpus({"rare": "stsb", "positives": "wikiqa"}.get(job, job), folder)
    rows = frames["train"].sample(frac=1, random_state=0)
    if job == "wikiqa":
        by_question = rows.sort_index().set_index("sentence1").loc[rows["sentence1"].unique()].reset_index()
        is_whole = by_question["sentence1"] != by_question["sentence1"][PAIRS]
        return frames | {"train": by_question[is_whole & (by_question.index < PAIRS)]}
    if job == "rare":
        frames = {split: frame.assign(label=(frame["label"] >= 4.5).astype(int)) for split, frame in frames.items()}
        labels = frames["train"]["label"][rows.index]
        chosen = [*labels.index[labels == 1][:50], *labels.index[labels == 0][:950]]
        return frames | {"train": frames["train"].loc[sorted(chosen)]}
    if job == "positives":  # a question's wrong answers only enlarge the pool that it is scored on
        return frames | {"train": rows.query("label == 1").drop(columns="label")}
    return {"dev": rows.iloc[PAIRS:]} | frames | {"train": rows.iloc[:PAIRS]}


def train_peer(trainer, job, frame, seed, out):
    import torch
    from datasets import Dataset

    from mpsim.model.transformer.networks import has_bfloat16

    if job == "stsb":
        frame = frame.assign(label=frame["label"] / 5)
    shared = {"output_dir": out, "seed": seed, "save_strategy": "no", "report_to": "none", "disable_tqdm": True, **PEER}
    shared |= {"use_cpu": True, "bf16": has_bfloat16(torch.device("cpu"))}  # as mpsim's default does
    if trainer == "cross_encoder":
        from sentence_transformers import cross_encoder as library

        model = library.CrossEncoder(ENCODER, num_labels=1)
        losses = library.losses
        loss = losses.MultipleNegativesRankingLoss if job == "positives" else losses.BinaryCrossEntropyLoss
        trains, arguments = library.CrossEncoderTrainer, library.CrossEncoderTrainingArguments(**shared)
    else:
        from sentence_transformers import sentence_transformer as library

        model, losses = library.SentenceTransformer(ENCODER), library.losses
        by_job = {"stsb": losses.CosineSimilarityLoss, "positives": losses.MultipleNegativesRankingLoss}
        loss = by_job.get(job, losses.ContrastiveLoss)
        shared |= {"batch_sampler": "no_duplicates"} if job == "positives" else {}
        trains, arguments = library.SentenceTransformerTrainer, library.SentenceTransformerTrainingArguments(**shared)
    trains(model, arguments, Dataset.from_pandas(frame, preserve_index=False), loss=loss(model)).train()
    model.save(out)


def score(trainer, job, frame, out):
    """The job's metric, by the same code for every trainer."""
    from sentence_transformers import CrossEncoder, SentenceTransformer

    import mpsim
    from mpsim.model.tasks.kinds import kind_of
    from mpsim.model.tasks.retrieval import Relevance
    from mpsim.model.tasks.target import Target

    a, b, labels = list(frame["sentence1"]), list(frame["sentence2"]), frame["label"].to_numpy(float)
    is_ours = trainer in ("train", "tune")
    if trainer == "cross_encoder":
        scores = CrossEncoder(out).predict(list(zip(a, b, strict=True)))
    elif is_ours and job != "positives":
        scores = mpsim.load(out).score(zip(a, b, strict=True))
    else:
        model = mpsim.load(out) if is_ours else SentenceTransformer(ENCODER if trainer == "untrained" else out)
        first, second = (model.encode(side) for side in (a, b))
        scores = np.vecdot(first, second)  # both have the length 1
        if job == "positives":
            scores = Relevance(a, b, labels, a).ranks(first, second)
    kind = {"stsb": "graded", "wikiqa": "ranking", "positives": "retrieval"}.get(job, "binary")
    return kind_of(Target(kind)).evaluate(scores, labels, groups=a)[JOBS[job]]


def train(file, job, trainer, seed, out):
    """Train in a new process, and return its CPU time and the processor's name."""
    from mpsim.pipeline.trial.runtime import describe_device

    flags = ["--out", out, "--seed", seed, "--overwrite", *["--group-column", "sentence1"] * (job == "wikiqa")]
    peer = [sys.executable, __file__, file, "--job", job, "--trainer", trainer, "--seeds", seed, "--child", out]
    last_core = max(os.sched_getaffinity(0))
    ours = {
        "train": ["mpsim", "train", file, "--threads", 1, *flags],
        "tune": ["taskset", "--cpu-list", last_core, "mpsim", "tune", file, "--minutes", 10, *flags],
    }
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    if trainer != "untrained":
        subprocess.run(list(map(str, ours.get(trainer, peer))), check=True, stdout=sys.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"seconds": round(seconds, 1), "device": describe_device("cpu")}


def run(folder, key, split, earlier):
    """Score a model on a split. It is trained first, unless an `earlier` run has left it in the folder."""
    job, trainer, seed = key.values()
    file, out, splits = folder / f"{job}.csv", folder / "models" / f"{job}-{trainer}-{seed}", job_splits(job, folder)
    splits["train"].to_csv(file, index=False)
    trained = earlier[-1] if earlier and out.exists() else train(file, job, trainer, seed, out)
    return key | trained | {"split": split, "score": score(trainer, job, splits[split], str(out))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--job", action="append", choices=JOBS)
    parser.add_argument("--trainer", action="append", choices=TRAINERS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false", "HF_HUB_DISABLE_TELEMETRY": "1"}
    if given.child:
        [job], [trainer] = given.job, given.trainer
        train_peer(trainer, job, pd.read_csv(given.folder, keep_default_na=False), given.seeds, given.child)
        return

    given.folder.mkdir(parents=True, exist_ok=True)
    results = given.folder / "results.jsonl"
    results.touch()
    for seed, job, trainer in product(range(1, given.seeds + 1), given.job or JOBS, given.trainer or TRAINERS):
        key = {"job": job, "trainer": trainer, "seed": seed}
        earlier = [row for row in map(json.loads, results.read_text().splitlines()) if key.items() <= row.items()]
        is_done = any(row["split"] == given.split for row in earlier)
        # A cross-encoder can't search a pool, and the untrained encoder has no seed.
        if is_done or (job, trainer) == ("positives", "cross_encoder") or (trainer == "untrained" and seed > 1):
            continue
        found = run(given.folder, key, given.split, earlier)
        with results.open("a") as file:
            print(json.dumps(found), file=file)
    runs = pd.read_json(results, lines=True).query("split == @given.split").groupby(["job", "trainer"], sort=False)
    print(runs.agg(score=("score", "mean"), sd=("score", "std"), seconds=("seconds", "mean"), seeds=("seed", "size")))


if __name__ == "__main__":
    main()
