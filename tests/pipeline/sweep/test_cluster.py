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

    def add_node(self, gpus, cpus, **environment):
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
        elif over := re.match(r"(?:\[.*?\] |Warning: Lost the worker of |)(\w{16}) ", line):
            running.pop(over[1], None)
    return running, peaks


def test_trials_share_the_gpus_and_get_over_their_faults_and_other_code_is_refused(lab, cluster, tmp_path):
    """One node has two GPUs of 4 GB. The other, whose GPU is too old, leaves while its trials run."""
    good = cluster.add_node(gpus=2, cpus=4, **pretend_cuda.install(tmp_path, [4, 4]))
    old = cluster.add_node(gpus=1, cpus=2, **pretend_cuda.install(tmp_path, [0]))
    names = [*(f"small-{number}" for number in range(6)), "asserts", "corrupts", "hopeless", "greedy", "dies", "pauses"]
    gigabytes = {"greedy": 3, "hopeless": 9}
    system = str(Path(__file__).with_name("on_pretend_gpus.py"))
    variants = {"full": {"system": str(PACKAGE_ROOT / "examples" / "overlap.py")}}
    for name in names:
        variants[name] = {"system": system, "set": {"pretend": {"name": name, "takes_gb": gigabytes.get(name, 1)}}}
    sweep = lab.start(lab.study(variants=variants), ray=True, **cluster.environment)

    all_full = {f"{good} GPU 0": 2, f"{good} GPU 1": 2, f"{old} GPU 0": 2}
    sweep.wait_until(lambda: placements(sweep.log)[1] == all_full and "take the CPU" in sweep.log, "full GPUs")
    cluster.remove_node(old)
    home = Path(cluster.environment["HOME"])
    (home / "gate").touch()
    assert sweep.process.wait(PATIENCE_SECONDS) == 1
    log, notes = sweep.log, list(map(json.loads, (home / "journal").read_text().splitlines()))
    assert re.search(r"Started \w+ on \S+: sick full", log), "a system that uses no GPU gets none"
    assert (log.count("take the CPU"), log.count("The kernels failed their check.")) == (1, 1)
    assert log.count("Lost the worker") == 2 + 3

    # By the workers' own account, no GPU is overbooked, and one that has failed runs nothing more.
    for note in notes:
        beside = [each for each in notes if each["gpu"] == note["gpu"] and each["from"] <= note["from"] < each["to"]]
        assert sum(each["cap"] for each in beside) <= 4
    caps = [[note["cap"] for note in notes if note["name"] == name] for name in ("hopeless", "greedy")]
    assert [2, 4] in caps, "whichever comes first doubles the share"
    assert all(each in ([2, 4], [4]) for each in caps)
    for name in ("asserts", "corrupts"):
        (fault,) = (note for note in notes if note["name"] == name)
        assert [note for note in notes if note["pid"] == fault["pid"]][-1] == fault

    records = lab.records()
    variant_of = {entry.trial_id: entry.variant for entry in lab.manifest().entries}
    outcomes = {variant_of[trial_id]: record.result.outcome for trial_id, record in records.items()}
    lacked_memory = dict.fromkeys(["hopeless", "dies"], "out_of_memory")
    assert outcomes == dict.fromkeys(variants.keys() - {"asserts", "pauses"}, "finished") | lacked_memory
    assert "its worker was lost 4 times" in log
    assert re.search(r"pauses seed 1 \(\w+\) failed: .*--in-process", log)
    assert sorted(sweep.ended) == sorted(variant_of)
    assert [variant_of[folder.name] for folder in lab.workspace.weights.iterdir()] == ["full"]
    assert "RUNNING" not in {status for _, status in lab.runs()}

    for folder in ("model", "pipeline"):
        shutil.copytree(PACKAGE_ROOT / folder, tmp_path / "older" / "mpsim" / folder)
    for name in ("__init__.py", "systems.py", "nn.py"):
        shutil.copy(PACKAGE_ROOT / name, tmp_path / "older" / "mpsim")
    (tmp_path / "older" / "mpsim" / "model" / "retired.py").write_text("VERSION = 0")
    stale = cluster.add_node(gpus=0, cpus=1, PYTHONPATH=str(tmp_path / "older"))
    refused = lab.start("study", ray=True, **cluster.environment).finish(1)
    assert re.findall(r"/(\w+) has other code", refused.log) == [stale]
    assert refused.ended == []
