"""The same file gives the same settings and predictions through `train` and through a study."""

import json
import shutil

import pytest
from lab import Lab
from own_pairs import directed, overlapping, questions, write_pairs, write_vectors

import mpsim
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trained.export import recorded_model

pytestmark = pytest.mark.slow

SMALL = {"mpcnn": {"max_window": 1, "per_dimension_filters": 1}}
RANKING_HEADER = ("id", "question", "answer", "label")
# For each kind of task, some of what the data must decide.
CHOSEN = {
    ("graded", "mpcnn"): {"train.epochs": 30, "train.batch_size": 32, "mpcnn.paired_weights": True},
    ("graded", "cosine"): {"cosine.scale": "curve"},
    ("rare", "mpcnn"): {"train.balance_classes": True},
    ("rare", "cosine"): {"cosine.scale": "line"},
    ("classes", "mpcnn"): {"train.balance_classes": False, "train.hidden_rate": 0.5},
    ("classes", "cosine"): {"cosine.scale": "line"},
    ("ranking", "mpcnn"): {"train.hidden_rate": 0.1},
    ("ranking", "cosine"): {"cosine.scale": "line"},
}


def write_task(kind, file, seed):
    """Write a file of pairs, and return the options that reading it takes."""
    if kind == "ranking":
        write_pairs(file, questions(12, seed), RANKING_HEADER)
        return {"group_column": "id"}
    rows = directed(60, seed) if kind == "classes" else overlapping(60, seed)
    write_pairs(file, [(a, b, int(same == 5)) for a, b, same in rows] if kind == "rare" else rows)
    return {}


@pytest.fixture(scope="module")
def studied(tmp_path_factory, prepared_lab):
    """A workspace in which one study has trained both systems on a user's task of each kind."""
    lab = Lab(shutil.copytree(prepared_lab.root, tmp_path_factory.mktemp("one-path") / "lab"))
    tasks = {}
    for kind, _ in CHOSEN:
        files = {"train": f"{kind}.csv", "test": f"{kind}-test.csv"}
        for seed, file in enumerate(files.values()):
            tasks[kind] = {"folder": ".", **files, **write_task(kind, lab.root / file, seed)}
    shutil.rmtree(lab.root / "data")
    glove = {"path": str(write_vectors(lab.root / "vectors.txt"))}
    params = {"download": {"source": "sample"}, "tasks": tasks, "embeddings": {"glove": glove}, **SMALL}
    lab.workspace.params.write_text(json.dumps(params))
    study = {"variants": {"mpcnn": {}, "cosine": {"system": "cosine"}}, "seeds": [1]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPSIM_CACHE", str(lab.root / "cache"))
        mpsim.run_study(study, workspace=lab.root, in_process=True)
        yield lab


def record_of(lab, task, system):
    [record] = [each for each in lab.records().values() if (each.trial.task, each.trial.system) == (task, system)]
    return record


@pytest.mark.parametrize(("kind", "system"), CHOSEN)
def test_train_gives_the_settings_and_the_predictions_of_a_study(studied, kind, system):
    record, test = record_of(studied, kind, system), studied.root / f"{kind}-test.csv"
    model = mpsim.train(
        studied.root / f"{kind}.csv",
        test=test,
        system=system,
        params=studied.workspace.params,
        device=record.provenance.device.split()[0],
        threads=2,  # where the study's trial had one
        **({"group_column": "id"} if kind == "ranking" else {}),
    )
    assert model.settings == flatten(record.trial.settings)
    assert model.settings.items() >= CHOSEN[kind, system].items()
    assert model.score(test).tolist() == record.result.predictions["test"]
    extra = {"precision", "recall"}  # which no record has
    assert {
        split: {key: each[key] for key in each.keys() - extra} for split, each in model.metrics.items()
    } == record.result.metrics
    assert model.calibrated.calibration == record.result.calibration


def test_an_exported_trial_says_what_it_was_calibrated_on(studied):
    contents = recorded_model(studied.workspace, record_of(studied, "rare", "cosine"), Runtime())
    assert "the dev pairs and 3 folds" in " ".join(contents.description.history.notes)
