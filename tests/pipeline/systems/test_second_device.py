"""Every system on a device other than the CPU: a pretend one everywhere, and a real GPU where there is one."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import every_system
import numpy as np
import pytest
from every_system import CASES, exercise
from tiny_encoder import tiny_encoder

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.systems import BUILT_IN

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tasks(toy_task, tmp_path_factory):
    tables = {
        "pos": EmbeddingTable({"NN": 0}, np.full((1, 3), 0.5, np.float32), "one tag", keyed_by="tag"),
        "encoder": open_encoder(str(tiny_encoder(tmp_path_factory.mktemp("encoder")))),
    }
    made = {"graded": toy_task(pairs=32), "binary": toy_task(pairs=32, binary=True)}
    return {name: replace(task, tables={**task.tables, **tables}) for name, task in made.items()}


@pytest.fixture(scope="module")
def pretended(tasks, tmp_path_factory):
    (file := tmp_path_factory.mktemp("pretend") / "tasks").write_bytes(pickle.dumps(tasks))
    return json.loads(subprocess.check_output([sys.executable, every_system.__file__, file]))


def test_every_system_has_a_case():
    examples = {f"examples/{file.name}" for file in (PACKAGE_ROOT / "examples").glob("*.py")}
    assert {case.system for case in CASES.values()} == {*BUILT_IN, *examples}


def test_the_pretend_device_refuses_to_mix_with_the_cpu(pretended):
    assert "two devices" in pretended["mixing"]


@pytest.mark.parametrize("name", CASES)
def test_on_the_pretend_device(pretended, name):
    assert "error" not in pretended[name], pretended[name]["error"]
    changes = pretended[name]["changes"]
    assert changes == pytest.approx(dict.fromkeys(changes, 0), abs=1e-5)
    assert bool(pretended[name]["operations"]) == CASES[name].uses_device


@pytest.mark.parametrize("name", CASES)
def test_on_a_gpu(cuda, tasks, name, tmp_path):
    changes = exercise(CASES[name], tasks, cuda, tmp_path)
    # A GPU sums in any order, and training amplifies that.
    assert changes == pytest.approx(dict.fromkeys(changes, 0), abs=2e-2)
