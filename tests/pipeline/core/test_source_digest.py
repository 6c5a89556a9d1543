from mpsim.pipeline.core.source_digest import imported_files, source_digest


def test_only_code_counts(tmp_path):
    def digest(text):
        (tmp_path / "net.py").write_text(text)
        return source_digest([tmp_path / "net.py"], tmp_path)

    plain = digest("def f(x):\n    return x + 1\n")
    assert digest('"""A module."""\n\n\ndef f( x ):\n    """Add."""\n    return (x + 1)  # one\n') == plain
    assert digest("def f(x):\n    return x + 2\n") != plain


def test_imports_are_followed_through_packages_and_functions(tmp_path):
    sources = {
        "system.py": "import os\ndef fit():\n    from .net import layer, NAME\n",
        "net/__init__.py": "NAME = 1\n",
        "net/layer.py": "from ..kernel import run\n",
        "kernel.py": "from .system import fit\n",
        "unused.py": "",
    }
    (tmp_path / "net").mkdir()
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    assert imported_files(tmp_path / "system.py") == {tmp_path / name for name in sources if name != "unused.py"}
