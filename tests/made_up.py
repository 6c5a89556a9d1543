"""Records and manifests with invented scores, for the tests of tracking and reports."""

import zlib
from functools import cache

import numpy as np

from mpsim.model.tasks.calibration import Calibration, threshold_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.papers import PAPERS, mpcnn_quoted
from mpsim.pipeline.papers import semeval as semeval_paper
from mpsim.pipeline.report.results import ReportData
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.manifest import Entry, Manifest
from mpsim.pipeline.trial.record import Provenance, Record
from mpsim.pipeline.trial.result import Cost, TrialResult
from mpsim.pipeline.trial.run import _by_track
from mpsim.pipeline.trial.trial import Trial

SGD, ADDITIONS = {"train.recipe": "paper"}, {"mpcnn.feature_dropout": 0.6}  # settings of the other ways of training


def record(score=0.8, task="sick", *, seed=0, binary=False, final=True, outcome="finished", epochs=3, **more):
    """`more` may hold `system`, `settings`, `fold`, `corpus`, `pairs` and `seconds`."""
    name = "accuracy" if binary else "pearson"
    others = {"f1": score + 0.05, "majority_accuracy": 0.6, "roc_auc": 0.9, "pr_auc": 0.85}
    metrics = {name: score} | (others if binary else {"spearman": score - 0.05, "mse": 1 - score})
    splits = (["dev", "test"] if final else ["dev"]) if outcome == "finished" else []
    trial = Trial(
        system=more.get("system", "mpcnn"),
        task=task,
        target=Target("binary") if binary else Target("graded", 1, 5),
        settings={"train": {"recipe": "fast", "optimizer": "adam", "epochs": 3}, "model": more.get("settings", {})},
        seed=seed,
        fold=Fold(index=more["fold"], count=2) if "fold" in more else None,
        final=final,
        inputs={"train": "1111", "glove": "2222"},
        code="3333",
    )
    result = TrialResult(
        outcome=outcome,
        curve=[
            {"epoch": epoch, "train_loss": 1 / epoch, f"dev_{name}": score - 0.1 * (1 / epoch - 1 / epochs)}
            for epoch in range(1, epochs + 1)
        ],
        metrics=dict.fromkeys(splits, metrics),
        predictions={split: [round(0.2 + 0.25 * i, 6) for i in range(more.get("pairs", 3))] for split in splits},
        calibration=Calibration(threshold=0.4) if binary and splits else None,
        seconds=more.get("seconds", 12.5),
    )
    sources = {"corpus": more.get("corpus", f"the {task} corpus"), "glove": "some vectors"}
    provenance = Provenance(sources=sources, commit="abc123def456", versions={"torch": "2.13.0"}, device="cpu")
    return Record(trial=trial, result=result, provenance=provenance)


def entry(record, variant="full", point=None):
    trial = record.trial
    place = {"task": trial.task, "variant": variant, "point": point or {}, "seed": trial.seed}
    return Entry(trial_id=trial.id, system=trial.system, final=trial.final, **place)


def manifest(study, entries, kind="variants", **more):
    return Manifest(study=study, kind=kind, entries=entries, results="0000", **more)


def task(name, pairs=400, *, binary=False, tracks=(), labels_seed=0):
    """Its sentences are all alike, and its labels random. Each of its `tracks` has that many `pairs`."""
    size = pairs * max(len(tracks), 1)
    labels = np.random.RandomState(labels_seed).uniform(1, 5, size)
    sides = [Sentence("a", ("a",))] * size
    test = Pairs(sides, sides, (labels > 2.4).astype(float) if binary else labels)
    target = Target("binary") if binary else Target("graded", 1, 5)
    return Task(name, f"the {name} corpus", target, test.take([0]), None, test, {}, dict.fromkeys(tracks, pairs))


def scored(task, variant, seed=1, *, error=0.5, system="mpcnn", vectors="glove", settings=None, device="cpu"):
    """A record whose metrics follow from its predictions, which are the labels plus noise of about `error`."""
    gold, target = task.test.gold, task.target
    own = zlib.crc32(f"{variant} {seed}".encode())
    noise = sum(np.random.RandomState(key).normal(0, size, len(gold)) for key, size in [(1, 0.95), (own, 0.25)])
    predictions = np.round(np.clip(gold + error * noise, target.low, target.high), 6)
    calibrated = CalibratedModel(None, target, Calibration(threshold=0.4) if target.kind == "binary" else None)
    metrics = {"test": calibrated.kind.evaluate(predictions, gold, threshold_of(calibrated.calibration))}
    base = record(
        task=task.name, seed=seed, binary=target.kind == "binary", system=system, settings={"variant": variant}
    )
    result = {
        "metrics": _by_track(calibrated, task, predictions, task.test) if task.tracks else metrics,
        "predictions": {"test": predictions.tolist()},
        "cost": Cost(train_seconds=30 / error + seed, scored_pairs_per_second=2468 * error, model_bytes=31_500_000),
    }
    sources = {"corpus": task.source, vectors: f"some {vectors.partition('-')[0]} vectors"}
    trial = {
        "inputs": task.digests([], parse=False, with_test=True),
        "settings": merge(base.trial.settings, settings or {}),
    }
    return Record(
        trial=base.trial.model_copy(update=trial),
        result=base.result.model_copy(update=result),
        provenance=base.provenance.model_copy(update={"sources": sources, "device": device}),
    )


def results_of(tasks=(), missing=(), papers=PAPERS, keys=None, **studies):
    """Studies of variants, each a list of (variant, record), with what the labels of `tasks` give.

    `keys` has more of a study's manifest, by its name.
    """
    manifests = [
        manifest(name, [entry(one, variant) for variant, one in runs], **(keys or {}).get(name, {}))
        for name, runs in studies.items()
    ]
    records = {one.trial.id: one for runs in studies.values() for _, one in runs if one not in missing}
    return ReportData(manifests, records, papers).with_labels({one.name: one for one in tasks})


@cache
def published():
    """The shipped studies of variants. The higher an ablation's number, the more it hurts."""
    own = [task("sick"), task("msrvid"), task("msrp", binary=True)]
    stsb, sts2017 = task("stsb"), task("sts2017", 50, tracks=semeval_paper.TRACKS)
    past = task("sts-past", 50, tracks=["onwn", "plagiarism", "headlines"])

    def runs(tasks, variants, seeds=(1,), **more):
        return [(name, scored(on, name, seed, **more)) for on in tasks for name in variants for seed in seeds]

    tables = runs(own, ["full"], (1, 2, 3))
    for number, (name, ablation) in enumerate(mpcnn_quoted.ABLATIONS.items()):
        ablated = [on for on in own if on.name in ablation.changes]
        tables += runs(ablated, [name], (1, 2, 3), error=0.5 + 0.0006 * number**3)
    twins, perceptrons = {"system": "twin_rnn", "error": 1.5}, {"system": "doc2vec_mlp", "error": 1.4}
    aligners = {"system": "aligner", "error": 0.8}
    fasttext = [*semeval_paper.TWINS, *semeval_paper.TWIN_SIZES, "twin-ours"]
    semeval = runs([sts2017], fasttext, vectors="fasttext-200", **twins)
    semeval += runs([sts2017], ["twin-lstm-glove", "twin-attention-glove", "twin-ours-glove"], **twins)
    semeval += runs([sts2017], [*semeval_paper.PERCEPTRONS, "doc2vec-ours"], **perceptrons)
    semeval += runs([sts2017, past], ["aligner-glove", "aligner-ours-glove"], **aligners)
    sized = [(f"{kind}-{size}", size) for kind in ("phrases", "aligner") for size in (20, 50, 100, 200, 300)]
    for name, size in [*sized, ("aligner-ours", 200)]:
        semeval += runs([sts2017, past], [name], vectors=f"fasttext-{size}", **aligners)
    compared = [*own, stsb, sts2017]
    systems = runs(compared, ["full"]) + runs(compared, ["twin-ours-glove"], **twins)
    systems += runs(compared, ["doc2vec-ours"], **perceptrons) + runs(compared, ["aligner-ours-glove"], **aligners)
    systems += runs(compared, ["cosine-glove"], system="cosine", error=1.0)
    encoders = {"cosine-encoder": "cosine", "mpcnn-encoder": "mpcnn", "cross-encoder": "cross_encoder"}
    transformers = [
        run
        for name, system in encoders.items()
        for run in runs(compared, [name], system=system, vectors="encoder", error=0.4)
    ]
    recipe = {"paper-recipe": runs(own[1:2], ["paper-recipe"], error=0.6, settings=SGD)}
    shipped = {"tables": tables, "semeval": semeval, "systems": systems, "transformers": transformers}
    return results_of([*compared, past], **shipped, **recipe)
