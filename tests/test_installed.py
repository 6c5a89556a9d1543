"""mpsim as a user gets it: from a wheel, in a folder with a model.py of its own, through DVC, Ray and MLflow."""

import csv
import importlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from tracing import beyond_loopback, calls_in, traced

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.report.build import build_report
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.dvc_files import shipped_stages
from mpsim.pipeline.workspace.paths import Workspace

pytestmark = pytest.mark.slow

SHIPPED = ("model", "pipeline", "sweeps")
SHIPPED_FILES = (
    "dvc.yaml",
    "optional/dvc.yaml",
    "optional/tasks.yaml",
    "params.yaml",
    "published.csv",
    "__init__.py",
    "systems.py",
    "nn.py",
    "py.typed",
)
SAMPLE = PACKAGE_ROOT / "pipeline" / "sample" / "corpora" / "sick"
# With these set, the libraries would behave whether or not mpsim tells them to.
HINTS = ("RAY_", "MLFLOW_", "DVC_", "PYTEST_", "CI", "GITHUB_ACTIONS", "DO_NOT_TRACK", "MPSIM_", "PYTHONPATH")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for folder in SHIPPED:
        shutil.copytree(PACKAGE_ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", *SHIPPED_FILES):
        (source / name).parent.mkdir(exist_ok=True)
        shutil.copy(PACKAGE_ROOT / name, source / name)
    pip("wheel", "--no-build-isolation", "--wheel-dir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def pip(*arguments, python=sys.executable):
    options = ["--no-deps", "--no-index", "--quiet", "--disable-pip-version-check"]
    subprocess.run([python, "-m", "pip", *arguments, *options], check=True)


def lend_kernels(installed):
    """Spare the installed copy a minute of compiling. numba trusts a cache whose source has the same time and size."""
    importlib.import_module("mpsim.model.mpcnn.cpu.network")
    ours, theirs = (root / "model" / "mpcnn" / "cpu" for root in (PACKAGE_ROOT, installed))
    shutil.copytree(
        ours / "__pycache__", theirs / "__pycache__", ignore=shutil.ignore_patterns("*.pyc"), dirs_exist_ok=True
    )
    for source in ours.glob("*.py"):
        shutil.copystat(source, theirs / source.name)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "model.py").write_text("raise SystemExit('this model.py belongs to the user')\n")
    return folder


@pytest.fixture(scope="module")
def run(wheel, home, tmp_path_factory):
    """Run a command in a new environment that has the wheel, and borrows its dependencies from this one."""
    prefix = tmp_path_factory.mktemp("environment")
    venv.create(prefix, symlinks=True)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip("install", "--ignore-installed", wheel, python=prefix / "bin" / "python")
    lend_kernels(libraries / "mpsim")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(HINTS)}
    environment |= {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}", "MPSIM_CACHE": str(home / "cache")}
    environment["MPSIM_IN_PROCESS"] = "1"  # the demo alone starts Ray

    def run(*command, cwd=home, **variables):
        done = subprocess.run(command, cwd=cwd, env=environment | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    found = run("python", "-c", "import mpsim.pipeline as p; print(p.__file__)").stdout
    assert Path(found.strip()).is_relative_to(prefix)
    return run


@pytest.fixture(scope="module")
def demo_output(run, home):
    return run(*traced(home / "trace", "mpsim", "demo", "demo"), MPSIM_IN_PROCESS="0").stdout


@pytest.fixture
def demo(demo_output, home):
    return home / "demo"


def results(workspace):
    with (workspace / "reports" / "results.csv").open() as file:
        return {(row["task"], row["variant"]): row["trial_id"] for row in csv.DictReader(file)}


def test_the_wheel_lacks_no_file(wheel):
    files = (file for folder in SHIPPED for file in (PACKAGE_ROOT / folder).rglob("*") if file.is_file())
    wanted = {f"mpsim/{file.relative_to(PACKAGE_ROOT)}" for file in files if "__pycache__" not in file.parts}
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("mpsim/")}
    assert shipped == wanted | {f"mpsim/{name}" for name in SHIPPED_FILES}


def test_the_demo_prints_the_tables_of_all_configurations(demo_output, demo):
    assert len(results(demo)) == 26
    assert all(f"Table {number}" in demo_output for number in (1, 2, 3, 4))
    assert "sample" in demo_output
    assert "missing" not in demo_output


def test_the_demos_full_models_learn(demo):
    metrics = json.loads((demo / "reports" / "metrics.json").read_text())["tables"]
    assert min(metrics[task]["test_pearson"] for task in ("sick", "msrvid")) > 0.5


def test_a_local_run_stays_on_loopback(demo, home):
    calls = calls_in(home / "trace")
    assert {("bind", "127.0.0.1"), ("connect", "127.0.0.1")} <= calls
    assert beyond_loopback(calls) == set()


def test_the_trace_would_show_a_listener_beyond_loopback(tmp_path):
    script = "import socket; socket.socket().bind(('', 0))"
    subprocess.run(traced(tmp_path / "trace", sys.executable, "-c", script), check=True)
    assert beyond_loopback(calls_in(tmp_path / "trace")) == {("bind", "0.0.0.0")}


@pytest.fixture(scope="module")
def in_git(run, demo_output, home):
    """A moved copy of the demo, committed to a new repository."""
    folder = shutil.copytree(home / "demo", home / "in git")
    run("sh", "-ec", "git init; git config user.name a; git config user.email a@b.c; mpsim init .", cwd=folder)
    run("sh", "-ec", "dvc remote add --default store ../store; git add .; git commit -m demo", cwd=folder)
    return folder


def test_a_fresh_clone_pulls_what_was_pushed_and_has_nothing_to_run(run, demo, in_git, home):
    clone = home / "clone"
    run("dvc", "push", cwd=in_git)
    run("git", "clone", in_git, clone)
    (clone / "optional").mkdir()  # a stage that has never run
    (clone / "optional" / "dvc.yaml").write_text(shipped_stages("optional/dvc.yaml"))
    assert not (clone / "data").exists()

    run("dvc", "pull", cwd=clone)

    assert "Running stage" not in run("dvc", "repro", cwd=clone).stdout
    assert (clone / "manifests/tables.json").read_bytes() == (demo / "manifests/tables.json").read_bytes()
    with pytest.raises(UserError, match=r"(?s)MLflow lacks 26 runs.*was left as it is.*mpsim import"):
        build_report(Workspace(clone), ())


def test_dvc_shows_metrics_and_plots(run, demo):
    assert "pearson" in run("dvc", "metrics", "show", cwd=demo).stdout
    run("dvc", "plots", "show", cwd=demo)
    assert "train_loss" in (demo / "dvc_plots" / "index.html").read_text()


def test_an_experiment_in_a_copy_trains_only_what_a_setting_or_a_new_task_touches_and_keeps_it(
    run, demo, in_git, tmp_path
):
    moved = shutil.copytree(in_git, tmp_path / "moved")
    (moved / "own").mkdir()
    shutil.copy(SAMPLE / "SICK_train.txt", moved / "own" / "pairs.tsv")
    study = YAML().load(moved / "sweeps" / "tables.yaml")
    study["variants"] = {"full": {}}
    YAML().dump(study, moved / "sweeps" / "tables.yaml")
    params = YAML().load(moved / "params.yaml")
    params["tasks"]["own"] = {"folder": "own", "train": "pairs.tsv"}
    del params["tasks"]["msrp"]
    YAML().dump(params, moved / "params.yaml")
    run("git", "add", ".", cwd=moved)

    done = run("dvc", "exp", "run", "--temp", "--name", "short", "-S", "tuned.mpcnn.msrvid.train.epochs=1", cwd=moved)

    log = done.stdout + done.stderr
    assert "tables: 1 finished, 2 to run" in log
    assert "sick-grid: 12 finished, 0 to run" in log
    assert "is empty" not in log
    table = run("dvc", "exp", "show", "--csv", cwd=moved).stdout
    shown = {row["Experiment"]: row for row in csv.DictReader(table.splitlines())}
    new = {each.name for each in (moved / "weights").iterdir()} - set(results(demo).values())
    assert sorted(record.trial.task for record in Tracker(Workspace(moved)).read(new).values()) == ["msrvid", "own"]
    assert float(shown["short"]["tables.msrvid.test_pearson"]) != float(shown[""]["tables.msrvid.test_pearson"])
    assert (moved / "manifests/tables.json").read_bytes() == (demo / "manifests/tables.json").read_bytes()


EXAMPLES_STUDY = """
import json, mpsim
variants = {"mpcnn": {}, "overlap": {"system": "a/my idea (2).py"}, "attentive": {"system": "b/mpcnn.py"}}
study = {"tasks": ["sick"], "seeds": [1, 2, 3], "variants": variants}
first = mpsim.run_study(study, name="ideas", workspace="lab")
with open("a/my idea (2).py", "a") as file:
    file.write("dice = lambda a, b: len(a & b) / max(len(a | b), 1)")
from mpsim.pipeline.sweep.plan import InlineStudy, Plan, Workspace
lab = Workspace.at("lab")
jobs = Plan(lab, InlineStudy.of(study, lab.root, "ideas")).variant_jobs()
new = [job.variant for job in jobs if job.id not in set(first.trials.trial_id)]
verdicts = dict(zip(first.changes.variant, first.changes.verdict.fillna("")))
print(json.dumps([verdicts, new, first.trials.query("variant == 'overlap'").trial_id.iloc[0]]))
"""


def test_each_example_is_swept_beside_mpcnn_from_python_and_an_edit_reruns_it_alone(run, demo, tmp_path):
    lab = shutil.copytree(demo, tmp_path / "lab")
    for example, copy in [("overlap", "a/my idea (2).py"), ("attentive_pooling", "b/mpcnn.py")]:
        (tmp_path / copy).parent.mkdir()
        shutil.copy(PACKAGE_ROOT / "examples" / f"{example}.py", tmp_path / copy)

    done = run("python", "-c", EXAMPLES_STUDY, cwd=tmp_path)

    verdicts, to_run, first_version = json.loads(done.stdout)
    assert {verdicts["overlap"], verdicts["attentive"]} <= {"better", "worse", "negligible", "not distinguishable"}
    assert (to_run, done.stderr) == (["overlap"] * 3, "")
    run("mpsim", "report", cwd=lab)
    assert verdicts["attentive"] in (lab / "reports/studies/ideas/tables/changes-sick.csv").read_text()
    run("mpsim", "export", first_version, "--out", "model", cwd=lab)
    assert (lab / "model/system/my idea (2).py").read_bytes() == (PACKAGE_ROOT / "examples/overlap.py").read_bytes()


def test_init_makes_a_workspace_for_the_real_corpora(run, home, mirror):
    run("mpsim", "init", "mine")
    assert "preprocess@msrvid" in run("dvc", "stage", "list", "--name-only", cwd=home / "mine").stdout
    run("mpsim", "download", "msrvid", cwd=home / "mine", MPSIM_MIRROR=str(mirror))
    assert (home / "mine" / "data" / "raw" / "msrvid" / "train" / "STS.input.MSRvid.txt").is_file()


def test_a_model_is_trained_scored_and_evaluated(run):
    small = ["--set=download.source=sample", "--set=mpcnn.per_dimension_filters=2", "--set=train.epochs=4"]
    run("mpsim", "train", SAMPLE / "SICK_train.txt", "--out", "my-model", *small)
    scores = run("mpsim", "score", "my-model", SAMPLE / "SICK_trial.txt").stdout.split()
    assert len(scores) == 20
    assert all(1 <= float(score) <= 5 for score in scores)
    assert json.loads(run("mpsim", "evaluate", "my-model", SAMPLE / "SICK_trial.txt", "--json").stdout)["pearson"] > 0.5
