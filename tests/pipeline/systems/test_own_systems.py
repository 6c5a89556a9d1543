"""Systems in a user's file, and in an installed package."""

import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors

from mpsim import UserError, load, train
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import plan_trial
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_copies import edited_since, keep_copy

EXAMPLES = PACKAGE_ROOT / "examples"
OVERLAP = (EXAMPLES / "overlap.py").read_text()
ROWS = overlapping(80, seed=0)
PAIRS = [row[:2] for row in ROWS]
SMALL = {"mpcnn.per_dimension_filters": 2, "mpcnn.hidden_units": 8, "train.epochs": 2, "train.batch_size": 16}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def write(tmp_path):
    """Write a file. By default it is the overlap example, with some text replaced."""

    def write(name="idea.py", old="", new="", text=OVERLAP):
        assert old in text
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text.replace(old, new, 1))
        return tmp_path / name

    return write


def spec(file):
    return find_system(file.name, file.parent)


def code(file):
    return system_code(spec(file)).digest


def result_of(system, task, overrides):
    trial = plan_trial(system, load_params(None).settings(system, task.name, overrides), task, seed=1)
    return run_trial(system.build(trial.settings), trial, task, Runtime())[0]


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda file: file.name)
def test_an_example_is_short(example):
    assert len(example.read_text().splitlines()) < 60


@pytest.mark.parametrize("name", ["idea.py", "cosine.py", "pydantic.py", "mpsim.py", "2nd try (ü).v2.py"])
@pytest.mark.slow
def test_a_file_of_any_name_is_trained_saved_and_loaded_without_the_original(write, name):
    model = train(ROWS, system=(file := write(name)), set={"overlap.prefix": None}, out="model")
    assert (model.system, model.settings["overlap.prefix"]) == (name, None)
    assert model.metrics["dev"]["pearson"] > 0.9
    file.unlink()
    assert load("model", trust_code=True).score(PAIRS).tolist() == model.score(PAIRS).tolist()


@pytest.mark.slow
def test_a_saved_models_code_runs_only_when_it_is_trusted(write, tmp_path):
    train(ROWS, system=write(text=f"{OVERLAP}\nopen('ran', 'w').close()"), out="model")
    (tmp_path / "ran").unlink()
    file = write_pairs(tmp_path / "pairs.csv", ROWS)
    commands = [("score", "model", file), ("evaluate", "model", file), ("compare", "model", "model", file)]
    commands += [("export", "model", "--out", "copy")]
    for command in [*commands, ("log", "model")]:
        with pytest.raises(UserError, match="--trust-code"):
            run(*command)
    with pytest.raises(UserError, match="trust_code=True"):
        load("model")
    assert not (tmp_path / "ran").exists()
    for command in commands:
        run(*command, "--trust-code")
    assert "--trust-code" in (tmp_path / "copy" / "README.md").read_text()
    write("copy/system/idea.py")
    with pytest.raises(UserError, match="checksum is wrong"):
        load("copy", trust_code=True)


@pytest.mark.parametrize("name", ["idea.py/", "idea.py/.", "../system/idea.py"])
def test_no_spelling_of_its_name_runs_a_models_file(write, tmp_path, name):
    train(ROWS, system=write(), out="model")
    write("model/model.json", '"idea.py"', f'"{name}"', (tmp_path / "model/model.json").read_text())
    with pytest.raises(UserError, match=r"damaged \(system"):
        load("model")


@pytest.mark.slow
def test_a_logged_model_with_a_file_gives_the_same_scores(write):
    import mlflow
    import pandas as pd

    model = train(ROWS, system=write("my idea.py"), out="model")
    logged = mlflow.pyfunc.load_model(run("log", "model", "--trust-code").out.strip())
    assert logged.predict(pd.DataFrame(PAIRS, columns=["a", "b"])).tolist() == model.score(PAIRS).tolist()


def test_an_edit_to_the_file_or_to_what_it_imports_changes_its_code(write, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    write("beside.py", text="import further\n")
    write("further.py", text="X = 1\n")
    write("elsewhere/on_the_path.py", text="X = 1\n")
    file = write(text=f"{OVERLAP}\nfrom beside import *\ndef unused():\n    import on_the_path\n")
    codes = [code(file)]
    write("unrelated.py", text="X = 1\n")
    assert code(write(text=f"# A remark.\n{file.read_text()}")) == codes[0]
    for edited in ("further.py", "elsewhere/on_the_path.py", "idea.py"):
        write(edited, text=(tmp_path / edited).read_text() + "X = 2\n")
        codes.append(code(file))
    assert len(set(codes)) == 4


@pytest.mark.parametrize(
    "line",
    [
        "import importlib\ndef part(): return importlib.import_module('helper')",
        "import sys\nsys.path.append('{}')\nimport helper",
        "from first import util\nfrom second import util as other",
    ],
)
def test_other_ways_to_a_module_are_followed(write, tmp_path, monkeypatch, line):
    monkeypatch.syspath_prepend(tmp_path)
    names = (
        ["first/util.py", "second/util.py"] if "util" in line else ["lib/helper.py" if "sys" in line else "helper.py"]
    )
    for name in names:
        write(name, text="")
    file = write(text=f"{OVERLAP}\n{line.format(tmp_path / 'lib')}")
    codes = [code(file)]
    for name in names:
        write(name, text="X = 1")
        codes.append(code(file))
    sys.modules.pop("helper", None)
    assert len(set(codes)) == len(codes)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return __import__(name)", "by a computed name"),
        ("import runpy; runpy.run_path('lib/helper.py')", "loads code by a path"),
        ("exec(open('lib/helper.py').read())", "loads code by a path"),
        ("import sys; sys.path.append('lib'); import helper", "'helper' can't be found"),
    ],
)
def test_code_that_an_edit_could_hide_in_is_refused(write, body, message):
    with pytest.raises(UserError, match=message):
        train(ROWS, system=write(text=f"{OVERLAP}\ndef part(name):\n    {body}\n"))


def test_sets_and_mappings_among_its_settings_are_resolved_alike_everywhere(write):
    fields = "stop: frozenset[str] = frozenset('the quick fox')\n    weights: dict[str, float] = {'e.g.': 0.1}"
    model = train(ROWS, system=write(old="lowercase: bool = True", new=f"lowercase: bool = True\n    {fields}"))
    assert model.settings["overlap.stop"] == sorted(set("the quick fox"))
    assert model.settings["overlap.weights.e.g."] == 0.1


def test_params_yaml_holds_the_sections_of_a_file_that_it_lists(write):
    file = write()
    with pytest.raises(UserError, match="list that file under `systems`"):
        load_params(write("params.yaml", text="overlap: {prefix: 2}"))
    params = load_params(write("params.yaml", text="overlap: {prefix: 2}\nsystems: [idea.py]"))
    assert params.settings(spec(file), "any")["overlap"]["prefix"] == 2


def test_the_next_call_in_the_same_process_runs_the_edited_code(write):
    file = write(text=f"{OVERLAP}\nfrom measures import dice\n")
    write("measures.py", text="dice = lambda a, b: len(a & b)\n")
    first = train(ROWS, system=file)
    write("measures.py", text="dice = lambda a, b: -len(a & b)\n")
    assert train(ROWS, system=file).metrics["dev"]["pearson"] == pytest.approx(
        -first.metrics["dev"]["pearson"], abs=0.01
    )
    assert first.evaluate(PAIRS, [row[2] for row in ROWS])["pearson"] > 0.9


@pytest.mark.slow
def test_a_system_travels_to_a_process_that_lacks_its_files(write, tmp_path):
    write("lab/measures.py", text="def dice(a, b):\n    return 0.25\n")
    system = spec(write("lab/idea.py", text=f"{OVERLAP}\nfrom measures import dice\n"))
    expected = [system_code(system).digest, "0.25"]
    shutil.rmtree(tmp_path / "lab")
    worker = """
import pickle, sys
from mpsim.pipeline.trial.identity import system_code
from mpsim.systems import Pairs, Sentence
system, side = pickle.load(sys.stdin.buffer), [Sentence("a", ("a",))]
print(system_code(system).digest, *system.build({}).similarities(Pairs(side, side), {}, None))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", worker], input=pickle.dumps(system)).decode().split() == expected
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def dice(", "def dice((", r'idea\.py", line \d+\n    def dice\(\('),
        ("class OverlapSettings", "import no_such\nclass OverlapSettings", r"import no_such\nModuleNotFoundError"),
        ("Overlap(MeasureSystem)", "Overlap", "must define one subclass .* has none"),
        ("def dice", "class Other(MeasureSystem): ...\ndef dice", "has Other and Overlap"),
        ("def similarities", "def similarity", "lacks the method similarities"),
        ("Settings(Section):\n        overlap", "Settings:\n        overlap", "a subclass of mpsim.systems.Section"),
        (" = OverlapSettings()", "", "every setting needs a default: 'overlap' is missing"),
        ("return [dice", "return [0.5] or [dice", "must give a number a pair"),
        ("    def stems", "    def fit(self, training, runtime): ...\n    def stems", "`fit` must return a model"),
        ("    def stems", "    def fit(self, _, runtime): runtime.on_epoch({})\n    def stems", "the key 'epoch'"),
        (
            "return [dice",
            "from mpsim.systems import word_vectors; word_vectors([], tables, ['glove']); return [dice",
            r"'glove', which its `needs\(\)` must name",
        ),
    ],
)
def test_a_mistake_in_the_file_is_named(write, old, new, message):
    with pytest.raises(UserError, match=message):
        train(ROWS, system=write(old=old, new=new))


def test_its_settings_are_checked(write):
    for settings, message in [
        ({"overlap.prefx": 1}, "Did you mean 'prefix'"),
        ({"overlap.prefix": 0}, "greater than 0"),
    ]:
        with pytest.raises(UserError, match=message):
            train(ROWS, system=write(), set=settings)


@pytest.mark.slow
def test_the_command_shows_the_users_own_traceback_alone(write, tmp_path):
    file = write(old="max(len(a) + len(b), 1)", new="0")
    command = ["mpsim", "train", write_pairs(tmp_path / "pairs.csv", ROWS), "--system", file, "--out", "m", "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Your system failed.\nTraceback")
    assert set(re.findall(r'File "(.*?)"', done.stderr)) == {str(file)}
    assert "return 2 * len(a & b) / 0" in done.stderr


def test_attention_starts_as_the_papers_model_and_then_learns(toy_task):
    task, attentive = toy_task(), spec(EXAMPLES / "attentive_pooling.py")
    paper = result_of(find_system("mpcnn"), task, SMALL).predictions["dev"]
    frozen, learning = (
        result_of(attentive, task, SMALL | {"attention.temperature": temperature}).predictions["dev"]
        for temperature in (1e9, 0.01)
    )
    assert frozen == pytest.approx(paper, abs=1e-4)
    assert np.abs(np.subtract(learning, paper)).max() > 1e-3
    assert result_of(attentive, task, SMALL | {"mpcnn.poolings": ["max"]}).outcome == "finished"


@pytest.mark.slow
def test_an_altered_mpcnn_is_saved_and_loaded(tmp_path):
    settings = SMALL | {"embeddings.glove.path": write_vectors(tmp_path / "vectors.txt")}
    model = train(ROWS, system=PACKAGE_ROOT / "tests/release/systems/parts.py", set=settings, out="model")
    assert load("model", trust_code=True).score(PAIRS).tolist() == model.score(PAIRS).tolist()


def test_a_subclass_of_mpcnn_gets_what_is_tuned_for_mpcnn():
    params = load_params(PACKAGE_ROOT / "params.yaml")
    expected = params.settings(find_system("mpcnn"), "msrp") | {"attention": {"temperature": 1.0}}
    assert params.settings(spec(EXAMPLES / "attentive_pooling.py"), "msrp") == expected


def test_the_manuals_network_learns(write, toy_task):
    *_, source = re.findall(r"```python\n(.*?)```", (PACKAGE_ROOT / "docs/own-systems.md").read_text("utf-8"), re.S)
    recipe = {"train.epochs": 30, "train.learning_rate": 0.1}
    assert result_of(spec(write(text=source)), toy_task(), recipe).metrics["dev"]["pearson"] > 0.6


def test_an_installed_package_offers_a_system(write, tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    site.mkdir()
    write("site-packages/word_lab/__init__.py", text="")
    write("site-packages/word_lab/systems.py", text=f"{OVERLAP}\nfrom word_lab import tools\n")
    write("site-packages/word_lab/tools.py", text="")
    write("site-packages/word_lab-1.dist-info/METADATA", text="Name: word-lab\nVersion: 1\n")
    write(
        "site-packages/word_lab-1.dist-info/entry_points.txt",
        text="[mpsim.systems]\nshared = word_lab.systems:Overlap\n",
    )
    monkeypatch.syspath_prepend(site)

    params = write("params.yaml", text="overlap: {prefix: 2}\ntuned: {shared: {all: {overlap: {lowercase: false}}}}")
    assert load_params(params).settings(find_system("shared"), "any") == {"overlap": {"lowercase": False, "prefix": 2}}
    model = train(ROWS, system="shared", out="model")
    assert load("model").score(PAIRS).tolist() == model.score(PAIRS).tolist()
    before = system_code(find_system("shared")).digest
    write("site-packages/word_lab/tools.py", text="X = 1\n")
    assert system_code(find_system("shared")).digest != before
    with pytest.raises(UserError, match="Did you mean 'shared'"):
        find_system("shard")


def test_an_edit_to_the_module_that_an_entry_point_names_is_noticed(write, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    write("site-packages/lab_front.py", text="from lab_back import Overlap\n")
    write("site-packages/lab_back.py", text=OVERLAP)
    write("site-packages/lab-1.dist-info/METADATA", text="Name: lab\nVersion: 1\n")
    write("site-packages/lab-1.dist-info/entry_points.txt", text="[mpsim.systems]\nfront = lab_front:Overlap\n")
    monkeypatch.syspath_prepend(site)

    keep_copy(workspace := Workspace(tmp_path), system := find_system("front"))
    code = system_code(system).digest
    assert not edited_since(workspace, [code])
    write("site-packages/lab_front.py", text="from lab_back import Overlap\nOverlap.X = 1\n")
    assert edited_since(workspace, [code]) == {code}
