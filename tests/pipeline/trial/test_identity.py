"""Edits to a copy of the source, and what they do to trial ids."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.identity import system_code

pytestmark = pytest.mark.slow

IDS = """
import json, sys, tempfile, vouch
with tempfile.TemporaryDirectory() as folder:
    workspace, cases = vouch.unpack_release(vouch.Path(folder)), vouch.read_yaml(vouch.RELEASE / "cases.yaml")
    print(json.dumps({name: vouch.Case(workspace, keys).trial.id for name, keys in cases.items()}))
"""
CASES = """
aligner-ours: {system: aligner, task: sick}
cosine-tracks: {system: cosine, task: tracks}
"""


class Clone:
    """A checkout whose golden cases are one of the aligner and one of the cosine, which need no torch."""

    def __init__(self, root):
        self.root = root
        for name in ("optional", "model", "pipeline", "scripts", "tests/release"):
            shutil.copytree(PACKAGE_ROOT / name, root / name, ignore=shutil.ignore_patterns("*.nb?", "sample"))
        for name in ("__init__.py", "systems.py", "nn.py"):
            shutil.copy(PACKAGE_ROOT / name, root)
        (root / "tests/release/cases.yaml").write_text(CASES)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new, 1))

    def python(self, *arguments):
        paths = {"PYTHONPATH": os.pathsep.join(map(str, [self.root.parent, self.root / "scripts"]))}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=self.root, env=os.environ | paths, capture_output=True, text=True)

    def vouch(self):
        return self.python(self.root / "scripts/vouch.py")

    def ids(self):
        """The aligner's and the cosine's."""
        done = self.python("-c", IDS)
        assert done.returncode == 0, done.stderr
        return tuple(json.loads(done.stdout).values())


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "mpsim")


GOLDEN = json.loads((PACKAGE_ROOT / "tests/release/golden.json").read_bytes())
RELEASED = ALIGNER, COSINE = GOLDEN["aligner-ours"]["trial_id"], GOLDEN["cosine-tracks"]["trial_id"]


def test_a_comment_costs_nothing_and_vouching_for_a_reworded_message_keeps_the_ids(clone):
    clone.edit("model/semeval/alignment.py", "def theta", "# A remark.\ndef theta")
    assert clone.ids() == RELEASED
    clone.edit("pipeline/systems/inputs.py", "is not a table of word vectors", "holds no word vectors")
    assert not set(clone.ids()) & set(RELEASED)
    assert "Vouched for 1 edited file(s). 0 case(s)" in clone.vouch().stdout
    assert clone.ids() == RELEASED


def test_a_changed_formula_cannot_be_vouched_for_until_its_system_has_a_new_version(clone):
    clone.edit("model/semeval/alignment.py", "float(a_in_b + b_in_a) / 2", "float(0.51 * a_in_b + 0.49 * b_in_a)")
    refusal = clone.vouch()
    assert refusal.returncode == 1
    assert "aligner-ours: dev differs" in refusal.stderr
    assert "cosine" not in refusal.stderr
    edited, cosine = clone.ids()
    assert (edited != ALIGNER, cosine) == (True, COSINE)

    clone.edit("pipeline/systems/aligner.py", 'version = "', 'version = "2-')
    assert "1 case(s) have new golden predictions" in clone.vouch().stdout
    renewed, cosine = clone.ids()
    assert (renewed not in (ALIGNER, edited), cosine) == (True, COSINE)


@pytest.mark.parametrize(
    "statement",
    [
        "from .extra import SCALE",
        "from mpsim.model.semeval.extra import SCALE",
        "import mpsim.model.semeval.extra",
        "import importlib; importlib.import_module(__package__ + '.ex' + 'tra')",
    ],
)
def test_an_edit_reached_by_any_kind_of_import_gives_new_ids(clone, statement):
    (clone.root / "model/semeval/extra.py").write_text("SCALE = 1\n")
    clone.edit("model/semeval/alignment.py", "import numpy as np", f"import numpy as np\n{statement}")
    assert clone.vouch().returncode == 0
    assert clone.ids() == RELEASED
    clone.edit("model/semeval/extra.py", "1", "2")
    aligner, cosine = clone.ids()
    assert (aligner != ALIGNER, cosine) == (True, COSINE)


def test_a_new_setting_at_its_default_keeps_the_ids_once_it_is_listed(clone):
    clone.edit("pipeline/systems/cosine.py", "class Cosine(Strict):\n", "class Cosine(Strict):\n    power: int = 1\n")
    assert "ADDED_SETTINGS" in clone.vouch().stderr
    clone.edit("pipeline/upgrade/ids.py", "SETTINGS: dict[str, Any] = {", 'SETTINGS = {"cosine.power": 1, ')
    assert clone.vouch().returncode == 0
    assert clone.ids() == RELEASED


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_systems_code_leaves_out_the_tools_around_a_trial(name):
    """One import of a file that loads code by name brings in the whole package, and any edit then changes every id."""
    folders = {file.parent.name for file in system_code(find_system(name)).files}
    assert not folders & {"cli", "report", "sweep", "tracking"}
