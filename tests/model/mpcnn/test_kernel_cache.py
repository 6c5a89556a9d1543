"""Compiling, in fresh processes. A stand-in kernel keeps these quick."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

KERNEL = """
import numpy as np
from mpsim.model.mpcnn.cpu.jit import Floats1, kernel
from mpsim.model.mpcnn.cpu.simd import load, store

@kernel
def double(x: Floats1) -> None:
    store(x, 0, 2 * load(x, 0))

x = np.ones(3, np.float32)
double(x)
assert x.tolist() == [2, 2, 2]
print("loaded" if double.stats.cache_hits else "compiled")
"""

WITHOUT_NUMBA = """
import logging, sys, torch
logging.basicConfig()
sys.modules["numba"] = None
from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.build import build
print([type(build(Architecture(), 4, 2, torch.device("cpu"))).__name__ for _ in range(2)])
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "stand_in.py").write_text(KERNEL)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-c", "import stand_in"]
    return lambda: subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)


def outcome(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.strip()


def test_workers_that_start_together_leave_a_usable_cache(start):
    assert "compiled" in [outcome(process) for process in [start(), start()]]
    assert outcome(start()) == "loaded"


def test_a_folder_that_cannot_be_written_means_the_users_cache(start, tmp_path):
    (tmp_path / "__pycache__").touch()  # unlike permissions, this stops root too
    assert outcome(start()) == "compiled"
    assert list((tmp_path / "home").rglob("*double*.nbc"))


def test_compiles_with_nowhere_to_write(start, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert outcome(start()) == "compiled"


def test_without_numba_the_plain_model_runs_with_one_warning():
    done = subprocess.run([sys.executable, "-c", WITHOUT_NUMBA], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "['MPCNN', 'MPCNN']"
    assert done.stderr.count("need numba") == 1
