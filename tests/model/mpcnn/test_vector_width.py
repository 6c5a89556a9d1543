"""The kernels at the vector width that this CPU lacks, in fresh processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# LLVM splits or joins vectors to fit the registers, so either width runs anywhere.
OTHER_WIDTH = """
import sys, pytest
from mpsim.model.mpcnn.cpu import simd
simd.LANES = {16: 32, 32: 16}[simd.LANES]
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""
ASSEMBLY = """
import inspect
from mpsim.model.mpcnn.cpu import tiles
print(*inspect.getclosurevars(tiles._multiply).nonlocals["compiled"].inspect_asm().values())
"""


def test_the_kernels_equal_the_plain_model_at_the_other_width():
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("products", "cpu", "sgd")]
    chosen = "product or full or many-filters or any_size or papers_size or round"
    done = subprocess.run([sys.executable, "-c", OTHER_WIDTH, *files, "-k", chosen], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_on_avx_512_a_tile_keeps_ten_sums_in_whole_registers(tmp_path):
    target = {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": "+avx512f", "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = subprocess.check_output([sys.executable, "-c", ASSEMBLY], env=os.environ | target, text=True)
    loop = max(re.split(r"\n\.LBB\w+:", assembly), key=lambda block: block.count("vfmadd"))
    assert len(set(re.findall(r"vfmadd231ps.*(%zmm\d+)\n", loop))) == 10
    assert not re.search(r"%zmm\d+, -?\d*\(%r[sb]p\)", loop)  # none is spilled
