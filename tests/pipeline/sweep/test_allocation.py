import os

import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.resources import allowed_cores, allowed_memory
from mpsim.pipeline.sweep.ray.allocation import Node, choose_allocation
from mpsim.pipeline.sweep.study import Resources

GB = 10**9


def node(cpus=8, gpus=0, memory=64):
    return Node("id", "host", cpus, gpus, memory * GB)


@pytest.mark.parametrize(
    ("wanted", "weights", "nodes", "jobs", "slots"),
    [
        ({}, 0, [node()], None, [8]),
        ({"cpus": 3}, 0, [node(), node(cpus=2)], None, [2, 0]),
        ({}, GB // 6, [node(memory=5)], None, [2]),
        ({}, 50 * GB, [node(memory=5)], None, [1]),
        ({}, 50 * GB, [node(memory=5)], 8, [8]),
        ({"memory_gb": 30}, 0, [node(), node(memory=8)], None, [2, 0]),
        ({}, 0, [node(), node(gpus=2)], None, [0, 2]),
        ({"gpus": 0}, 0, [node(), node(gpus=2)], None, [8, 8]),
        ({"gpus": 0.4}, 0, [node(gpus=3)], None, [6]),
        ({}, 0, [node(gpus=1)], 6, [6]),
    ],
)
def test_a_node_holds_as_many_trials_as_its_scarcest_resource(wanted, weights, nodes, jobs, slots):
    allocation = choose_allocation(Resources(**wanted), weights, nodes, jobs)
    assert [allocation.slots(each) for each in nodes] == slots


@pytest.mark.parametrize("wanted", [{"cpus": 9}, {"gpus": 0.5}, {"memory_gb": 65}])
def test_a_trial_that_no_single_node_fits_is_refused(wanted):
    with pytest.raises(UserError, match=r"(?s)No node fits.*host: 8 CPU, 64.0 GB"):
        choose_allocation(Resources(**wanted), 0, [node(), node()], None)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """16 cores by affinity, and the files of a machine's root folder."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def make(cgroup, **files):
        for name, text in {"proc/self/cgroup": cgroup, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return make


def test_a_limit_anywhere_above_the_process_counts(machine):
    files = {"job/cpu.max": "350000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": "5000"}
    root = machine("0::/job/step\n", **files, **{"job/step/memory.max": "max"})
    assert (allowed_cores(root), allowed_memory(root)) == (3, 5000)


def test_version_1_cgroups_count(machine):
    files = {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}
    root = machine("2:cpu,cpuacct:/x\n1:memory:/x\n", **files, **{"memory/x/memory.limit_in_bytes": "7000"})
    assert (allowed_cores(root), allowed_memory(root)) == (1, 7000)


def test_affinity_and_slurm_count(machine, monkeypatch):
    root = machine("0::/\n")
    assert allowed_cores(root) == 16
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "2")
    assert (allowed_cores(root), allowed_memory(root)) == (4, 8 * 2**20)
