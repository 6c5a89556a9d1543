import ast

import pytest

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.source_digest import imported_files, syntax_digest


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


EVERY_KIND = rb"""
@decorated
class Every(Base, metaclass=Meta):
    async def kind(self, a, /, b: int = 1, *c, d=None, **e) -> "Every":
        try:
            with a as (f, g), b:
                return [h async for h in c if (i := h[1:, ...])], lambda: -1e999 < 2j, {**e, b"j": u"\N{SNOWMAN}"}
        except* ValueError as error:
            raise TypeError from error
        match d:
            case [1, *_] | {"k": None, **rest} | Every(k=True) if rest:
                print(f"{a:{b}} {c!r:>{b}.{d}f} {e = } {{}}" "" f"{a:\N{EM DASH}^9}", u"k" f"{a}l", f"{a}" u"m", f"")
"""


def test_a_digest_is_the_one_that_python_3_11_gives():
    assert syntax_digest(EVERY_KIND) == "a5aa39c7423cd7ff"


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        ('f"{x:{w}}"', ast.JoinedStr([ast.FormattedValue(ast.Name("w", ast.Load()), -1), ast.Constant("")])),
        ('f"{x:\\N{EM DASH}^9}"', ast.JoinedStr([ast.Constant("\N{EM DASH}"), ast.Constant("^9")])),
        ('f"{x:\\N{EM DASH}^9}"', ast.Constant("\N{EM DASH}^9")),
    ],
    ids=["empty text in 3.12.1", "text in pieces in 3.12.1", "bare text in 3.13.0"],
)
def test_the_tree_that_another_python_parses_has_the_same_digest(source, spec, monkeypatch):
    expected, tree = syntax_digest(source.encode()), ast.parse(source)
    assert syntax_digest(source.replace("x:", "x:0").encode()) != expected
    tree.body[0].value.values[0].format_spec = spec
    monkeypatch.setattr(ast, "parse", lambda _: tree)
    assert syntax_digest.__wrapped__(source.encode()) == expected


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
