"""The cores and memory that this process may use. Ray would count the whole machine's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_ROOT = Path("/")


def allowed_cores() -> int:
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [affinity, _slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE")]
    for group in _control_groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        limits += [quota[0] / quota[1] for quota in (_numbers(group / "cpu.max"), version_1) if len(quota) == 2]
    return max(1, int(min(limits)))


def allowed_memory() -> int:
    """In bytes."""
    slurm_mb = min(_slurm("MEM_PER_NODE"), _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"))
    limits = [psutil.virtual_memory().available, slurm_mb * 2**20]
    for group in _control_groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return int(min(limits))


def _slurm(name: str) -> float:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() and int(value) else math.inf


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of all above it, in either version: any may hold the limit."""
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield _ROOT / "sys/fs/cgroup" / controllers / folder


def _numbers(file: Path) -> list[int]:
    """The positive numbers in a file. "No limit" is written as `max` or -1."""
    return [int(word) for word in _text(file).split() if word.isdecimal() and int(word)]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
