import pytest

from mpsim.pipeline.core.imports import imported_files
from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.core.source_digest import syntax_digest


@pytest.fixture
def reach(tmp_path, monkeypatch):
    """The files that toy/system.py reaches if it has this source."""
    sources = {
        "toy/__init__.py": "",
        "toy/net/__init__.py": "from . import setup\n",
        "toy/net/setup.py": "",
        "toy/net/layer.py": "from ..kernel import run\n",
        "toy/kernel.py": "from .system import fit\n",
        "toy/unused.py": "",
        "toy_tools.py": "",
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def reach(source):
        (tmp_path / "toy/system.py").write_text(source)
        files = imported_files(tmp_path / "toy/system.py")
        return {str(file.relative_to(tmp_path if file.is_relative_to(tmp_path) else PACKAGE_ROOT)) for file in files}

    return reach


def test_only_code_counts():
    plain = syntax_digest(b"def f(x):\n    return x + 1\n")
    assert syntax_digest(b'"""A module."""\r\n\r\ndef f( x ):\r\n    """Add."""\r\n    return (x + 1)  # one') == plain
    assert syntax_digest(b"def f(x):\n    return x + 2\n") != plain


@pytest.mark.parametrize(
    "source",
    [
        "from .net import layer",
        "from .net.layer import run as go",
        "import toy.net.layer",
        "import os, toy.net.layer as it",
        "from toy.net import layer",
        "from toy.net import *",
        "from importlib import import_module\nimport_module('toy.net.layer')",
        "def fit():\n    try:\n        from toy.net.layer import *\n    except ImportError:\n        pass",
        "if TYPE_CHECKING:\n    import toy.unused\nelse:\n    import toy.net.layer",
    ],
)
def test_an_import_statement_is_followed_through_packages(reach, source):
    assert reach(source) == {
        f"toy/{name}.py" for name in ("__init__", "system", "kernel", "net/__init__", "net/setup", "net/layer")
    }


@pytest.mark.parametrize(
    "source",
    [
        "import importlib\nimportlib.import_module('toy_tools', __package__)",
        "from importlib import import_module as load\nNAME = 'toy_tools'\nload(NAME)",
        "import runpy\nrunpy.run_module('toy_tools')",
    ],
)
def test_a_dynamic_import_reaches_what_it_names_and_whatever_it_might_compute(reach, source):
    assert reach(source) >= {"toy_tools.py", "toy/unused.py", "model/tasks/losses.py"}


def test_libraries_are_left_out_and_so_is_the_api_that_mpsim_loads_on_demand(reach):
    files = reach("import json, numpy.linalg, no_such_module\nimport mpsim.model.tasks.target")
    assert {file for file in files if not file.endswith("__init__.py")} == {
        "toy/system.py",
        "model/tasks/target.py",
    }
