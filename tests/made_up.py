"""Records and manifests with invented scores, for the tests of tracking and reports."""

from mpsim.model.calibration import Calibration
from mpsim.model.target import Target
from mpsim.pipeline.trial.manifest import Entry, Manifest
from mpsim.pipeline.trial.record import Provenance, Record, Result
from mpsim.pipeline.trial.task import Fold
from mpsim.pipeline.trial.trial import Trial


def record(score=0.8, task="sick", *, seed=0, binary=False, final=True, outcome="finished", epochs=3, **more):
    """`more` may hold `settings`, `fold`, `corpus`, `pairs` and `seconds`."""
    name = "accuracy" if binary else "pearson"
    others = {"f1": score + 0.05, "majority_accuracy": 0.6, "roc_auc": 0.9, "pr_auc": 0.85}
    metrics = {name: score} | (others if binary else {"spearman": score - 0.05, "mse": 1 - score})
    splits = (["dev", "test"] if final else ["dev"]) if outcome == "finished" else []
    trial = Trial(
        system="mpcnn",
        task=task,
        target=Target("binary") if binary else Target("graded", 1, 5),
        settings={"train": {"recipe": "fast", "epochs": 3}, "model": more.get("settings", {})},
        seed=seed,
        fold=Fold(index=more["fold"], count=2) if "fold" in more else None,
        final=final,
        inputs={"train": "1111", "glove": "2222"},
        code="3333",
    )
    result = Result(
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
    return Entry(
        trial_id=trial.id, task=trial.task, variant=variant, point=point or {}, seed=trial.seed, final=trial.final
    )


def manifest(study, entries, kind="variants", **more):
    return Manifest(study=study, system="mpcnn", kind=kind, entries=entries, results="0000", **more)
