"""The install step, with a stand-in for Python whose pip does as it is told."""

import shutil
import subprocess

import pytest

from mpsim.pipeline.core.files import PACKAGE_ROOT

PYTHON = """#!/bin/sh
case "$2" in
  venv) mkdir -p .venv/bin && cp "$0" .venv/bin/python ;;
  pip) touch .venv/"$PACKAGE" && echo "$PACKAGE" >> installs && [ "$PACKAGE" != half ] ;;
esac
"""


@pytest.fixture
def install(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy2(PACKAGE_ROOT / name, tmp_path)
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)

    def install(*variables):
        command = ["make", "install", "PYTHON=./python", *variables]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return install


def test_an_interrupted_install_starts_again_and_a_whole_one_does_not(install, tmp_path):
    first = install("PACKAGE=half")
    assert first.returncode != 0
    assert "GB" in first.stderr
    assert install("PACKAGE=whole").returncode == 0
    assert install("PACKAGE=needless").returncode == 0
    assert (tmp_path / "installs").read_text().split() == ["half", "whole", "whole"]  # pip, then mpsim
    assert not (tmp_path / ".venv" / "half").exists()


def test_an_unfit_python_is_refused(install, tmp_path):
    done = install("PYTHON=false")
    assert done.returncode != 0
    assert "needs Python 3.11" in done.stderr
    assert not (tmp_path / ".venv").exists()
