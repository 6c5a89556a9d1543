"""Training and scoring use nothing that Windows lacks. This stands in for Windows, where mpsim has not been tried."""

import subprocess
import sys

import pytest

from mpsim.pipeline.core.files import PACKAGE_ROOT

# The libraries have their own ways for each platform, so only mpsim's modules are denied anything.
SCRIPT = """
import builtins, sys

def without_posix(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
    if (globals or {}).get("__name__", "").startswith("mpsim") and not level:
        if name in ("fcntl", "grp", "pwd", "resource", "termios") or "SIGKILL" in (fromlist or ()):
            raise ModuleNotFoundError(f"Windows has no {name} {fromlist}")
    return real(name, globals, locals, fromlist, level)

builtins.__import__ = without_posix
import mpsim.pipeline.cli
from mpsim import *

train(sys.argv[1], out=sys.argv[2], set={"mpcnn.inputs": ["learned"], "train.epochs": 1, "embeddings.learned.dim": 8})
print(len(load(sys.argv[2]).score([("A man is singing.", "A man sings.")])))
"""


@pytest.mark.slow
def test_a_model_is_trained_saved_and_loaded_without_the_modules_of_posix(tmp_path):
    pairs = PACKAGE_ROOT / "pipeline/sample/corpora/sick/SICK_train.txt"
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, pairs, tmp_path / "model"], text=True) == "1\n"
