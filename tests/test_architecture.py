"""Which code may depend on which."""

import re
import shutil
import subprocess
import sys

import grimp
import pytest

from mpsim.pipeline.core.files import PACKAGE_ROOT as ROOT
from mpsim.pipeline.core.yaml_reader import read_yaml


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(
        "mpsim", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )


def libraries(graph, package):
    """What a package imports from outside mpsim and Python, through other modules too."""
    reached = graph.find_upstream_modules(f"mpsim.{package}", as_package=True)
    return {module for module in reached if not module.startswith("mpsim")} - sys.stdlib_module_names


def test_the_model_runs_on_a_bare_gpu_machine(graph):
    assert libraries(graph, "model") <= {"torch", "numpy", "scipy", "numba", "llvmlite", "triton"}
    assert not [file for file in (ROOT / "model").rglob("*.py") if re.search(r"(from|import) mpsim", file.read_text())]


def test_only_one_package_imports_ray(graph):
    importers = {module for module in graph.find_modules_that_directly_import("ray") if ".pipeline." in module}
    assert {module.rpartition(".")[0] for module in importers} == {"mpsim.pipeline.sweep.ray"}


def test_a_trial_runs_without_the_tools_around_it(graph):
    assert not libraries(graph, "pipeline.trial") & {"ray", "mlflow", "dvc", "optuna"}


@pytest.mark.slow
def test_a_report_is_rendered_without_torch_or_ray(tmp_path):
    shutil.copytree(ROOT / "reports", tmp_path / "reports")
    shutil.copy(ROOT / "params.yaml", tmp_path)
    code = "import sys; from mpsim.pipeline.cli import app; app(['report', '--from-exports'], standalone_mode=False)\n"
    code += "assert not {'torch', 'ray'} & sys.modules.keys()"
    assert "Table 4" in subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)


ENTRY_POINTS = {
    "download": ["sweep.stages"],
    "preprocess": ["data.task_files", "data.task"],
    "embeddings": ["sweep.stages"],
    "sweep": ["sweep.driver"],
    "report": ["cli.records"],
    "transformers": ["sweep.driver"],
}
STAGES = read_yaml(ROOT / "dvc.yaml")["stages"] | read_yaml(ROOT / "optional" / "dvc.yaml")["stages"]


@pytest.mark.parametrize(("name", "stage"), STAGES.items(), ids=list(STAGES))
def test_a_stage_depends_on_all_the_code_that_it_imports(graph, name, stage):
    source = [path for path in stage.get("do", stage)["deps"] if path.startswith(("model", "pipeline"))]
    assert [path for path in source if not (ROOT / path).exists()] == []
    starts = {f"mpsim.pipeline.{module}" for module in ENTRY_POINTS[name]}
    imported = starts.union(*map(graph.find_upstream_modules, starts))
    covered = tuple(f"mpsim.{path.removesuffix('.py').replace('/', '.')}." for path in source)
    assert sorted(module for module in imported if "." in module and not f"{module}.".startswith(covered)) == []
