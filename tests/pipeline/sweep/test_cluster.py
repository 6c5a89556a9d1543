"""A real Ray cluster on this machine's loopback, with pretend GPUs."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pretend_cuda
import pytest
from lab import PATIENCE_SECONDS

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.sweep.plan import Plan

pytestmark = pytest.mark.slow

# In a process of its own: Ray reads its environment once, as it is imported.
OPERATOR = """
import json, os, sys
from ray.cluster_utils import Cluster

cluster, nodes = Cluster(), {}
for line in sys.stdin:
    order = json.loads(line)
    if "remove" in order:
        cluster.remove_node(nodes[order["remove"]], allow_graceful=False)
    else:
        os.environ.update(order["environment"])
        node = cluster.add_node(**order["resources"], memory=16 * 10**9, include_dashboard=False)
        nodes[node.node_id[:6]] = node
    print("done", cluster.address, node.node_id[:6], flush=True)
cluster.shutdown()
"""


class Cluster:
    def __init__(self, environment):
        self.environment = environment
        self.process = subprocess.Popen(
            [sys.executable, "-c", OPERATOR],
            env=os.environ | environment,
            cwd=environment["HOME"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def add_node(self, gpus, cpus=5, **environment):
        return self._order(resources={"num_cpus": cpus, "num_gpus": gpus}, environment=environment)

    def remove_node(self, node):
        self._order(remove=node)

    def _order(self, **order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        answer = next(line for line in self.process.stdout if line.startswith("done "))
        _, self.environment["RAY_ADDRESS"], node = answer.split()
        return node


@pytest.fixture
def cluster(web, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)  # Ray refuses more GPUs than it lists
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        local = {"HOME": home, "RAY_TMPDIR": home, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
        local |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        local |= {"RAY_USAGE_STATS_REPORT_URL": web.serve("/usage", 204), "XDG_CACHE_HOME": str(Path.home() / ".cache")}
        cluster = Cluster(local)
        yield cluster
        cluster.process.communicate(timeout=120)


def placements(log):
    """Replay the log: the GPU of each running trial at its end, and the most trials that each GPU held at once."""
    running, peaks = {}, Counter()
    for line in log.splitlines():
        if started := re.match(r"Started (\w+) on \S+/(\w+ GPU \d)", line):
            running[started[1]] = started[2]
            peaks |= Counter(running.values())
        elif over := re.match(r"(?:\[.*?\]|Warning: Lost the worker of) (\w{16}) ", line):
            running.pop(over[1], None)
    return running, peaks


def test_trials_share_every_gpu_outlive_a_node_and_refuse_other_code(lab, cluster, tmp_path):
    head, other = cluster.add_node(gpus=1), cluster.add_node(gpus=2)
    keys = {"variants": {"full": {}}, "set": {"train.epochs": 25}, "resources": {"gpus": 0.5}}
    sweep = lab.start(lab.study(**keys, seeds=list(range(12))), ray=True, **cluster.environment)
    all_full = {f"{head} GPU 0": 2, f"{other} GPU 0": 2, f"{other} GPU 1": 2}
    sweep.wait_until(lambda: placements(sweep.log)[1] == all_full, "every GPU to be full")
    cluster.remove_node(other)
    sweep.finish()

    assert placements(sweep.log) == ({}, all_full)
    assert "Lost the worker" in sweep.log
    assert lab.runs() == sorted((trial_id, "FINISHED") for trial_id in sweep.ended)
    assert len(list(lab.workspace.weights.glob("*/*.safetensors"))) == len(sweep.ended) == 12

    for folder in ("model", "pipeline"):
        shutil.copytree(PACKAGE_ROOT / folder, tmp_path / "older" / "mpsim" / folder)
    for name in ("__init__.py", "systems.py", "nn.py"):
        shutil.copy(PACKAGE_ROOT / name, tmp_path / "older" / "mpsim")
    (tmp_path / "older" / "mpsim" / "model" / "retired.py").write_text("VERSION = 0")
    stale = cluster.add_node(gpus=1, PYTHONPATH=str(tmp_path / "older"))
    refused = lab.start(lab.study(**keys, seeds=[99]), ray=True, **cluster.environment).finish(1)
    assert re.findall(r"/(\w+) has other code", refused.log) == [stale]
    assert refused.ended == []


def test_by_default_trials_share_cards_take_idle_cores_and_get_over_their_faults(lab, cluster, tmp_path):
    """One node has four cores and two cards of 4 GB, and the other one core and a card that is too old."""
    good = cluster.add_node(gpus=2, cpus=4, **pretend_cuda.install(tmp_path, [4, 4]))
    old = cluster.add_node(gpus=1, cpus=1, **pretend_cuda.install(tmp_path, [0]))
    home = Path(cluster.environment["HOME"])
    large = {"greedy": {"estimate_gb": 1.1, "takes_gb": 3}, "hopeless": {"estimate_gb": 1.05, "takes_gb": 9}}
    kinds = {name: {} for name in ["asserts", "corrupts", *(f"small-{number}" for number in range(16))]} | large
    system = str(Path(__file__).with_name("on_pretend_cards.py"))
    variants = {name: {"system": system, "set": {"pretend": own | {"name": name}}} for name, own in kinds.items()}
    for name in large:
        variants[name]["set"]["train.epochs"] = 10**5  # too long for a core, and so there is time for the others
    variants["full"] = {"system": str(PACKAGE_ROOT / "examples" / "overlap.py")}
    sweep = lab.start(lab.study(variants=variants), ray=True, **cluster.environment)

    all_full = {f"{good} GPU 0": 2, f"{good} GPU 1": 2}
    on_the_core = re.compile(rf"Started \w+ on \S+/{old}: sick (\w+)")
    sweep.wait_until(
        lambda: placements(sweep.log)[1] == all_full and on_the_core.findall(sweep.log) == ["full", "small"],
        "every card and every core to be busy",
    )
    (home / "gate").touch()
    assert sweep.process.wait(PATIENCE_SECONDS) == 1
    log, notes = sweep.log, list(map(json.loads, (home / "journal").read_text().splitlines()))
    assert re.search(r"Running up to 5 .*: 2 to a GPU on 2 GPUs, and more on idle cores.* No GPU for overlap.py", log)
    assert (log.count("can't use the GPUs of"), log.count("The kernels failed their check.")) == (1, 1)

    # By the workers' own account, with 0.6 GB for each context that shares a card.
    assert any(note["card"] is None for note in notes)
    for note in notes:
        beside = [each for each in notes if each["node"] == note["node"] and each["from"] <= note["from"] < each["to"]]
        assert len(beside) <= {"4,4": 4, "0": 1}[note["node"]]
        caps = [each["cap"] for each in beside if note["card"] and each["card"] == note["card"]]
        assert len(caps) <= 1 or sum(caps) + 0.6 * len(caps) <= 4.001

    for name in large:
        assert [note["cap"] for note in notes if note["name"] == name] == pytest.approx([1.4, 4])
    assert log.count("Taking another") == 2
    for name in ("asserts", "corrupts"):
        (fault,) = (note for note in notes if note["name"] == name)
        assert [note for note in notes if note["pid"] == fault["pid"]][-1] == fault
    outcomes = {one.trial.settings.get("pretend", {}).get("name"): one.result.outcome for one in lab.records().values()}
    assert outcomes == dict.fromkeys(kinds.keys() - {"asserts"} | {None}, "finished") | {"hopeless": "out_of_memory"}
    assert sorted(sweep.ended) == sorted(
        job.id for job in Plan(lab.workspace, lab.study(variants=variants)).variant_jobs()
    )
