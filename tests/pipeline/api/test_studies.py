"""`run_study` and `trials`. Ray starts four times here, so each of those tests shows much."""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import made_up
import numpy as np
import pandas as pd
import pytest
from lab import Lab
from tracing import beyond_loopback, calls_in, traced

from mpsim.pipeline.api.child import call_in_child
from mpsim.pipeline.api.studies import recorded_trials, run_study, trials
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.study import InlineStudy
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.result import TrialResult

RATES = {"tasks": ["sick"], "grid": {"train.learning_rate": [0.001, 0.1]}}
VARIANTS = {"full": {}, "small": {"set": {"mpcnn": {"hidden_units": 2}}}}
ENDLESS = {"tasks": ["sick"], "variants": {"cosine": {"system": "cosine"}, "endless": {"set": {"train.epochs": 10**6}}}}
# A notebook has no file, runs an event loop, and may have imported anything.
NOTEBOOK = """
import asyncio, logging, os, signal, threading
import mlflow, ray
from mpsim import UserError, run_study, trials

signal.signal(signal.SIGINT, signal.default_int_handler)  # which a shell switches off for a background job

def state():
    loggers = [logging.getLogger(name) for name in ("", "ray", "ray.tune", "mlflow", "optuna", "sqlalchemy.engine")]
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), os.getcwd(), handlers, [(each.level, each.handlers[:]) for each in loggers]

async def cell():
    before = state()
{}
    assert state() == before

asyncio.new_event_loop().run_until_complete(cell())
"""

WITH_A_BREAKPOINT = """
from mpsim.systems import MeasureSystem, Needs


class Mine(MeasureSystem):
    def needs(self):
        return Needs(())

    def similarities(self, pairs, tables, runtime):
        breakpoint()
        return [len(sentence.words) for sentence in pairs.a]
"""

# Fails the baseline's trial, as its worker saves the weights in Tune's folder.
NO_WEIGHTS = """
import sys

def refuse(event, arguments):
    if event == "tempfile.mkdtemp" and "working_dirs" in str(arguments[0]):
        raise ValueError("no weights")

sys.addaudithook(refuse)
"""


def notebook(cell):
    return sys.executable, "-c", NOTEBOOK.format(cell)


def invent(lab, jobs, dev, study="study", **changes):
    """Record these trials as finished. The worse a trial is on the dev pairs, the better it is on the test pairs."""
    for job in jobs:
        task = Plan(lab.workspace, lab.study("any", variants={"full": {}}, tasks=[job.trial.task])).task
        scores = {"dev": dev(job)} if task.dev or job.trial.fold else {}
        scores |= {"test": 1 - dev(job)} if job.trial.final else {}
        metrics = {split: {"pearson": score} for split, score in scores.items()}
        predictions = {"test": task.test.gold.tolist()} if job.trial.final else {}
        result = TrialResult(outcome="finished", metrics=metrics, predictions=predictions)
        record = made_up.record().model_copy(update={"trial": job.trial.model_copy(update=changes), "result": result})
        Tracker(lab.workspace).record(record, study=study, variant=job.variant)


def run_here(lab, study, **arguments):
    return run_study(study, workspace=lab.root, in_process=True, **arguments)


def plan_of(lab, keys):
    return Plan(lab.workspace, InlineStudy.of(keys, lab.root))


@pytest.mark.slow
def test_a_study_runs_in_a_notebook_silently_and_on_loopback(lab, tmp_path):
    cell = f"""
    study = {{"tasks": "sick", "seeds": (1, 2, 3), "variants": {VARIANTS}}}
    first = await asyncio.to_thread(run_study, study, jobs=2)
    again = run_study(study)
    assert first.trials.equals(again.trials) and first.trials.equals(trials(study=first.name))
    first.trials.to_json("trials.json")
    first.changes.to_json("changes.json")
    open("shown.txt", "w").write(repr(first) + first._repr_html_())
    """
    done = lab.launch(*traced(tmp_path / "trace", *notebook(cell))).finish()
    assert (done.output, done.log) == ("", "")
    assert ("bind", "127.0.0.1") in (calls := calls_in(tmp_path / "trace"))
    assert beyond_loopback(calls) == set()

    frame, (change,) = pd.read_json(lab.root / "trials.json"), pd.read_json(lab.root / "changes.json").itertuples()
    assert frame[["variant", "seed", "mpcnn.hidden_units"]].to_numpy().tolist() == [
        [variant, seed, units] for variant, units in [("full", 8), ("small", 2)] for seed in (1, 2, 3)
    ]
    means = frame.groupby("variant")["test_pearson"].mean()
    assert (change.variant, change.change) == ("small", pytest.approx(means["small"] - means["full"]))
    shown = (lab.root / "shown.txt").read_text()
    assert shown.count("6 finished, 0 to run") == shown.count("| mpcnn.hidden_units = 2 |") == 2
    assert f"<td>{change.verdict}</td>" in shown
    assert shown.count("{:.4f} to {:.4f}".format(*change.interval)) == 2


def test_a_sweep_of_factors_ends_with_its_table_and_imports_nothing_slow_for_it(lab):
    factors = {"narrow": {"set": {"mpcnn.hidden_units": 2}}, "brief": {"set": {"train.epochs": 1}}}
    study = lab.study(factors=factors, seeds=[1, 2, 3], labels={"narrow": "2 units"}, digits=2)
    jobs = Plan(lab.workspace, study).variant_jobs()
    invent(lab, jobs, lambda job: 0.2 + 0.1 * ("narrow" in job.variant) + 0.01 * job.trial.seed)
    result = run_here(lab, study)
    assert result.effects.set_index("term")["effect"].to_dict() == pytest.approx(
        {"narrow": -0.1, "brief": 0, "narrow:brief": 0}
    )
    assert "narrow:brief" in repr(result)
    state, rows, findings, table = result.summary.split("\n\n")
    assert (state, [row.split()[0] for row in rows.splitlines()]) == (
        "study: 12 finished, 0 to run",
        [j.id for j in jobs],
    )
    assert "| 2 units + brief | 0.68 ± 0.01" in table

    done = lab.start(study, PYTHONPROFILEIMPORTTIME="1").finish()
    assert done.output == f"{rows}\n\n{findings}\n\n{table}\n"
    imported = {line.rpartition("|")[2].strip() for line in done.log.splitlines()}
    assert "numpy" in imported
    assert not imported & {"pandas", "matplotlib", "torch", "scipy.stats"}


@pytest.mark.slow
def test_in_process_a_breakpoint_in_a_system_stops_in_the_callers_thread(lab, monkeypatch):
    (lab.root / "mine.py").write_text(WITH_A_BREAKPOINT)
    stops = set()
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.add(threading.current_thread().name))
    before = dict(os.environ), Path.cwd(), signal.getsignal(signal.SIGINT)
    study = {"tasks": "sick", "system": "mine.py", "variants": {"full": {}}}
    with ThreadPoolExecutor(thread_name_prefix="cell") as thread:
        result = thread.submit(run_here, lab, study).result()
    assert (stops, result.trials["outcome"].tolist()) == ({"cell_0"}, ["finished"])
    assert run_here(lab, study, seeds=2).trials["seed"].tolist() == [2]
    assert stops == {"cell_0", "MainThread"}
    assert (dict(os.environ), Path.cwd(), signal.getsignal(signal.SIGINT)) == before


@pytest.mark.slow
def test_ctrl_c_and_a_killed_caller_leave_no_process(lab):
    cell = f"""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mpsim").setLevel(logging.INFO)
    import psutil
    try:
        run_study({ENDLESS}, jobs=2, name="endless")
    except KeyboardInterrupt:
        family = [each for each in psutil.process_iter(["environ"]) if "RAY_AUTH_TOKEN" in (each.info["environ"] or ())]
        mine = os.environ["MPSIM_TEST_SWEEP"]
        print([each for each in family if each.info["environ"].get("MPSIM_TEST_SWEEP") == mine], flush=True)
    run_study({ENDLESS}, name="endless")
    """
    caller = lab.launch(*notebook(cell))
    caller.wait_for_trials(1)
    os.killpg(caller.process.pid, signal.SIGINT)  # as a terminal sends it
    caller.wait_until(lambda: "endless: 1 finished, 1 to run" in caller.log, "the second call")
    assert caller.output == "[]\n"
    caller.wait_until(lambda: caller.log.count("Running ") == 2, "Ray to start again")
    caller.kill()
    frame = recorded_trials(lab.workspace, "endless")
    assert frame[["trial_id", "variant", "in_manifest"]].to_numpy().tolist() == [[caller.ended[0], "cosine", False]]


@pytest.mark.slow
def test_a_study_runs_on_the_callers_ray_and_a_failure_shows_its_traceback(lab, tmp_path):
    cell = """
    @ray.remote
    def double(number):
        return 2 * number

    import logging
    logging.getLogger("mpsim").setLevel("ERROR")  # a failed trial is also logged as a warning
    study = {"tasks": ["sick"], "system": "cosine", "variants": {"full": {}, "other": {"system": "aligner"}}}
    try:
        run_study(study, name="mine")
    except UserError as error:
        open("error.txt", "w").write(str(error))
    assert ray.get(double.remote(21)) == 42 and len(ray.nodes()) == 1
    assert len(ray._private.state.jobs()) == 2
    """
    start = "import ray; ray.init(address='local', include_dashboard=False, num_cpus=2, num_gpus=0, logging_level=40)\n"
    *python, script = notebook(cell)
    (tmp_path / "sitecustomize.py").write_text(NO_WEIGHTS)
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        local = {"HOME": home, "RAY_TMPDIR": home, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
        local |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "PYTHONPATH": path}
        done = lab.launch(*python, start + script, **local, XDG_CACHE_HOME=str(Path.home() / ".cache")).finish()
    assert (done.output, done.log) == ("", "")
    error = (lab.root / "error.txt").read_text()
    assert error.startswith("mine is not complete:\n  sick full seed 1")
    assert "Traceback (most recent call last)" in error
    assert 'in refuse\n    raise ValueError("no weights")' in error
    assert [record.trial.system for record in lab.records().values()] == ["aligner"]


@pytest.mark.slow
def test_a_mapping_takes_tuples_paths_and_numpy_numbers_and_its_log_comes_back(lab, caplog):
    lab.study("base", seeds=[])
    keys = {"extends": "sweeps/base.yaml", "grid": {"train.learning_rate": [0.001, 0.1]}, "set": {"train.epochs": 2}}
    plan = plan_of(lab, keys)
    invent(lab, [*plan.tuning_jobs({"train.learning_rate": 0.001})], lambda job: 0.25)
    invent(lab, [*plan.tuning_jobs({"train.learning_rate": 0.1})], lambda job: 0.75)
    typed = {
        "set": {"train.epochs": np.int64(2)},
        "grid": {"train.learning_rate": tuple(np.array([0.001, 0.1], np.float32))},
        "extends": Path("sweeps/base.yaml"),
    }
    with caplog.at_level(logging.INFO, "mpsim"):
        result = run_study(typed, workspace=lab.root)
    assert caplog.messages == [f"{plan.name}: 2 finished, 0 to run"]
    assert (result.name, result.best_settings) == (plan.name, {"train.learning_rate": 0.1})
    assert (result.best["dev_pearson"], result.best["train.learning_rate"]) == (0.75, 0.1)
    assert result.changes.empty


def test_a_mappings_name_follows_its_content_but_not_its_limits(tmp_path):
    search = {"search": {"train.l2": [0, 1]}, "budget": {"trials": 1}}
    studies = [search, search | {"budget": {"trials": 2}}, search | {"tasks": ["msrp"]}]
    first, raised, other = (InlineStudy.of(keys, tmp_path).name for keys in studies)
    assert first == raised != other


def test_the_best_point_has_the_best_mean_over_its_folds(lab):
    folds = {0.001: [0.9, 0.1], 0.1: [0.6, 0.7]}
    plan = plan_of(lab, keys := RATES | {"folds": 2})
    tuning = [job for rate in folds for job in plan.tuning_jobs({"train.learning_rate": rate})]
    invent(lab, tuning, lambda job: folds[job.point["train.learning_rate"]][job.trial.fold.index])
    invent(lab, plan.winner_jobs({"train.learning_rate": 0.1}), lambda job: 0.95)
    result = run_here(lab, keys)
    assert (result.best["trial_id"], result.best_settings) == (tuning[2].id, {"train.learning_rate": 0.1})
    assert result.trials["final"].tolist() == [False] * 4 + [True]


def test_the_best_variant_is_chosen_on_dev_pairs_or_not_at_all(lab):
    dev = {("full", 1): 0.9, ("full", 2): 0.1, ("small", 1): 0.6, ("small", 2): 0.7}
    path = lab.study(tasks=["msrvid", "sick"], variants=VARIANTS, seeds=[1, 2])
    invent(lab, Plan(lab.workspace, path).variant_jobs(), lambda job: dev[job.variant, job.trial.seed])
    result = run_here(lab, "sweeps/study.yaml", name="renamed")
    assert (result.name, result.best_settings) == ("renamed", {"mpcnn.hidden_units": 2})
    assert result.best[["task", "variant", "seed"]].tolist() == ["sick", "small", 2]
    without_dev = run_here(lab, {"extends": str(path), "tasks": "msrvid"})
    assert (without_dev.best, without_dev.best_settings) == (None, None)


def test_variants_are_compared_only_on_tasks_that_they_share(lab, toy_task):
    lab.prepare(toy_task("easy", seed=1), toy_task("sick"))
    keys = {"variants": VARIANTS | {"small": VARIANTS["small"] | {"tasks": ["sick"]}}}
    dev = {("easy", "full"): 0.9, ("sick", "full"): 0.5, ("sick", "small"): 0.6}
    invent(lab, plan_of(lab, keys).variant_jobs(), lambda job: dev[job.trial.task, job.variant])
    assert run_here(lab, keys).best["dev_pearson"] == 0.6


def test_trials_has_every_record_on_request_whether_or_not_a_manifest_lists_it(lab):
    (job,) = Plan(lab.workspace, lab.study("my study", variants={"full": {}})).variant_jobs()
    invent(lab, [job], lambda job: 0.1, "my study", code="earlier")
    invent(lab, [job], lambda job: 0.2, "imported")
    assert recorded_trials(lab.workspace, "any").empty
    run_here(lab, "my study")
    columns = ["study", "dev_pearson", "in_manifest"]
    rows = [["imported", 0.2, False], ["my study", 0.2, True], ["my study", 0.1, False]]
    assert recorded_trials(lab.workspace, None)[columns].to_numpy().tolist() == rows[:2]
    assert recorded_trials(lab.workspace, None, True)[columns].to_numpy().tolist() == rows
    assert recorded_trials(lab.workspace, "my study", True)[columns].to_numpy().tolist() == rows[1:]
    with pytest.raises(UserError, match=r"has no study 'imprted'. Did you mean 'imported'"):
        recorded_trials(lab.workspace, "imprted")


def test_a_workspace_without_records_has_no_trials_and_gets_no_store(tmp_path):
    (tmp_path / "params.yaml").write_text("format: 1")
    frame = recorded_trials(Lab(tmp_path).workspace, None)
    assert (len(frame), frame.columns[0], len(list(tmp_path.iterdir()))) == (0, "trial_id", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"workspace": "data"}, "data is no workspace"),
        ({"jobs": 0}, "jobs must be a whole number from 1, not 0"),
        ({"seeds": "1,2"}, "seeds must be one or more whole numbers, not '1,2'"),
        ({"tasks": []}, "tasks must be one or more names"),
        ({"set": ["train.epochs=1"]}, "set takes a mapping"),
        ({"study": 3}, "a name, a path or a mapping, not int"),
        ({"study": {"grid": {"train.l2": {0, 1}}}}, "study.grid.train.l2: expected a number"),
        pytest.param(
            {"tasks": "sick", "seeds": range(2), "set": {"train.l3": 1}},
            "unknown key 'train.l3'",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_mistake_is_a_user_error(lab, monkeypatch, arguments, message):
    monkeypatch.chdir(lab.root)
    with pytest.raises(UserError, match=message):
        run_study(**{"study": RATES} | arguments)


def test_a_name_must_suit_a_file_and_a_folder_must_be_a_workspace(tmp_path):
    with pytest.raises(UserError, match="can't name a study"):
        InlineStudy.of(RATES, tmp_path, "../other")
    with pytest.raises(UserError, match="is no workspace"):
        trials(tmp_path)


def test_a_child_has_the_callers_path_prints_nothing_and_shows_its_crash(tmp_path, monkeypatch, capfd):
    (tmp_path / "mine.py").write_text("import os\ndef divide(a, b):\n    os.write(2, b'noise')\n    return a / b\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert call_in_child("mine:divide", 6, 3) == 2
    with pytest.raises(UserError, match=r"(?s)ended with status 1.*mine.py.*ZeroDivisionError"):
        call_in_child("mine:divide", 6, 0)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("nodes", "free", "address"), [(1, 1, "10.0.0.1:6379"), (1, 0, "local"), (2, 0, "10.0.0.1:6379")]
)
def test_a_study_joins_the_callers_ray_unless_that_is_one_busy_node(lab, monkeypatch, nodes, free, address):
    ray = SimpleNamespace(
        is_initialized=lambda: True,
        nodes=lambda: [{"Alive": True}] * nodes,
        available_resources=lambda: {"CPU": free},
        get_runtime_context=lambda: SimpleNamespace(gcs_address="10.0.0.1:6379"),
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr("mpsim.pipeline.api.studies.call_in_child", lambda *arguments, variables: variables)
    assert run_study(RATES, workspace=lab.root) == {"RAY_ADDRESS": address}
