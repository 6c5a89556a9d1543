"""Train, resume, save and score every system on a device other than the CPU.

As a program it does so on the pretend device, for the tasks of a pickle, and prints what happened as JSON.
"""

import json
import pickle
import sys
import tempfile
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from mpsim.pipeline.core.environment import collect_garbage_seldom
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system, load_weights
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import plan_trial
from mpsim.pipeline.workspace.params import load_params


class Case(NamedTuple):
    system: str
    task: str
    settings: dict
    uses_device: bool = True


TRAIN = {"train.epochs": 2, "train.batch_size": 16}
MPCNN = TRAIN | {"mpcnn.max_window": 2, "mpcnn.per_dimension_filters": 2, "mpcnn.hidden_units": 8}
UPDATED = {"mpcnn.inputs": ["glove", "pos"], "mpcnn.update_embeddings": True, "mpcnn.dropout": 0.2}
CASES = {
    "mpcnn": Case("mpcnn", "graded", MPCNN | {"train.keep": "best"}),
    "mpcnn-updated": Case("mpcnn", "binary", MPCNN | UPDATED | {"train.keep": "average"}),
    "mpcnn-encoder": Case("mpcnn", "graded", MPCNN | {"mpcnn.inputs": ["encoder"], "train.optimizer": "sgd"}),
    "twin_rnn": Case("twin_rnn", "graded", TRAIN | {"twin_rnn.hidden_units": 4, "twin_rnn.maxout_units": 4}),
    "doc2vec_mlp": Case("doc2vec_mlp", "binary", TRAIN | {"doc2vec_mlp.dim": 4, "doc2vec_mlp.doc2vec_epochs": 2}),
    "aligner": Case("aligner", "graded", {}, uses_device=False),
    "cosine": Case("cosine", "binary", {}, uses_device=False),
    "cosine-encoder": Case("cosine", "graded", {"cosine.inputs": ["encoder"]}),
    "cross_encoder": Case("cross_encoder", "graded", TRAIN | {"train.learning_rate": 1e-3}),
    "bi_encoder": Case("bi_encoder", "binary", TRAIN | {"train.learning_rate": 1e-3}),
    "attentive_pooling": Case("examples/attentive_pooling.py", "graded", MPCNN),
    "overlap": Case("examples/overlap.py", "graded", {}, uses_device=False),
}


class _Killed(Exception):
    pass


def _kill_in_the_second_epoch(share):
    if share > 1 / 2:
        raise _Killed


def exercise(case, tasks, device, folder):
    """The largest change of a score when the training is resumed, and when the model is loaded here or on the CPU."""
    spec, task = find_system(case.system, PACKAGE_ROOT), tasks[case.task]
    trial = plan_trial(spec, load_params(None).settings(spec, task.name, case.settings), task, seed=1, final=True)
    system, runtime = spec.build(trial.settings), Runtime(device)

    def train(**changes):
        return run_trial(system, trial, task, replace(runtime, **changes), raising=True)[1]

    def change(model):
        return float(np.abs(model.predict(task.test, task.tables) - scores).max())

    model = train().model
    scores = model.predict(task.test, task.tables)
    assert np.ptp(scores) > 0

    changes = {}
    if "train.epochs" in case.settings:
        with patch("mpsim.model.training.checkpoint.INTERVAL_SECONDS", 0), suppress(_Killed):
            train(checkpoint=folder / "checkpoint", on_progress=_kill_in_the_second_epoch)
        shares = []
        changes["resumed"] = change(train(checkpoint=folder / "checkpoint", on_progress=shares.append).model)
        assert min(shares) > 1 / 2, "the first epoch ran again"

    (saved := folder / "saved").mkdir()
    model.save(saved)
    for place in (device, "cpu"):
        changes[f"loaded on {place}"] = change(load_weights(system, saved, task.target, Runtime(place)))
    return changes


def main(tasks):
    import torch
    from pretend_device import NAME, pretending

    found = {}
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder, pretending() as operations:
            try:
                changes = exercise(case, tasks, NAME, Path(folder))
                found[name] = {"changes": changes, "operations": operations.count}
            except Exception:
                found[name] = {"error": traceback.format_exc()}
    with pretending():
        try:
            torch.ones(2, device=NAME) + torch.ones(2)
        except RuntimeError as error:
            found["mixing"] = str(error)
    print(json.dumps(found))


if __name__ == "__main__":
    collect_garbage_seldom()
    main(pickle.loads(Path(sys.argv[1]).read_bytes()))
