"""Which code may depend on which."""

import ast
import sys

import grimp
import pytest

from mpsim.pipeline.core.paths import PACKAGE_ROOT as ROOT
from mpsim.pipeline.core.source_digest import imported_files
from mpsim.pipeline.core.validation import read_yaml


def libraries(files):
    names = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def reach(folder):
    return imported_files(*(ROOT / folder).rglob("*.py"))


def test_the_model_runs_on_a_bare_gpu_machine():
    files = reach("model")
    assert all(file.is_relative_to(ROOT / "model") for file in files)
    assert libraries(files) <= {"torch", "numpy", "scipy", "numba", "llvmlite"}


@pytest.mark.parametrize(
    ("folder", "unwanted"),
    [
        ("pipeline/report", {"torch", "ray"}),
        ("pipeline/trial", {"ray", "mlflow", "dvc"}),
        ("pipeline/systems", {"ray", "mlflow", "dvc"}),
    ],
)
def test_a_layer_keeps_clear_of_libraries_that_are_not_its_business(folder, unwanted):
    assert not libraries(reach(folder)) & unwanted


ENTRY_POINTS = {
    "download": ["data.corpora.download"],
    "preprocess": ["data.preprocess", "data.task_store"],
    "embeddings": ["workspace.stages"],
    "sweep": ["sweep.driver"],
    "report": ["cli.records"],
    "transformers": ["sweep.driver"],
}
STAGES = read_yaml(ROOT / "dvc.yaml")["stages"] | read_yaml(ROOT / "optional" / "dvc.yaml")["stages"]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("mpsim", exclude_type_checking_imports=True, cache_dir=None)


@pytest.mark.parametrize(("name", "stage"), STAGES.items(), ids=list(STAGES))
def test_a_stage_depends_on_all_the_code_that_it_imports(graph, name, stage):
    source = [path for path in stage.get("do", stage)["deps"] if path.startswith(("model", "pipeline"))]
    assert [path for path in source if not (ROOT / path).exists()] == []
    starts = {f"mpsim.pipeline.{module}" for module in ENTRY_POINTS[name]}
    imported = starts.union(*map(graph.find_upstream_modules, starts))
    covered = tuple(f"mpsim.{path.removesuffix('.py').replace('/', '.')}." for path in source)
    assert sorted(module for module in imported if not f"{module}.".startswith(covered)) == []
