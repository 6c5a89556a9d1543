import os

import pytest

from mpsim.pipeline.core import resources
from mpsim.pipeline.core.resources import allowed_cores, allowed_memory


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """16 cores by affinity, and the files of a machine's root folder."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def make(cgroup, **files):
        for name, text in {"proc/self/cgroup": cgroup, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return make


def test_a_limit_anywhere_above_the_process_counts(machine):
    files = {"job/cpu.max": "350000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": "5000"}
    machine("0::/job/step\n", **files, **{"job/step/memory.max": "max"})
    assert (allowed_cores(), allowed_memory()) == (3, 5000)


def test_version_1_cgroups_count(machine):
    files = {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}
    machine("2:cpu,cpuacct:/x\n1:memory:/x\n", **files, **{"memory/x/memory.limit_in_bytes": "7000"})
    assert (allowed_cores(), allowed_memory()) == (1, 7000)


def test_affinity_and_slurm_count(machine, monkeypatch):
    machine("0::/\n")
    assert allowed_cores() == 16
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "2")
    assert (allowed_cores(), allowed_memory()) == (4, 8 * 2**20)
