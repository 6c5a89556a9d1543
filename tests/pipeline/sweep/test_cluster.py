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

import pytest

from mpsim.pipeline.core.paths import PACKAGE_ROOT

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
        node = cluster.add_node(num_cpus=5, num_gpus=order["gpus"], memory=16 * 10**9, include_dashboard=False)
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

    def add_node(self, gpus, **environment):
        return self._order(gpus=gpus, environment=environment)

    def remove_node(self, node):
        self._order(remove=node)

    def _order(self, **order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        answer = next(line for line in self.process.stdout if line.startswith("done "))
        _, self.environment["RAY_ADDRESS"], node = answer.split()
        return node


@pytest.fixture
def cluster(web):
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
    sweep = lab.start(lab.study(**keys, seeds=list(range(12))), **cluster.environment)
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
    refused = lab.start(lab.study(**keys, seeds=[99]), **cluster.environment).finish(1)
    assert re.findall(r"/(\w+) has other code", refused.log) == [stale]
    assert refused.ended == []
