import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpsim.model import mpcnn

pytestmark = pytest.mark.slow


def test_each_kernel_compiles_once_for_each_generation_of_card(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), "75", "80", "90"]
    binaries = json.loads(subprocess.check_output(command, env=environment))
    sources = Path(mpcnn.__file__).with_name("gpu").glob("*.py")
    assert list(binaries.values()) == [3] * sum(file.read_text().count("\n@Kernel\n") for file in sources)
