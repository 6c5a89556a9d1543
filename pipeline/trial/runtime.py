"""Choose the device and threads of a trial, and describe for its record where and with which software it ran."""

import json
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path

from mpsim.model.limits import MOST_THREADS
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.gpus import choose_device
from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.interface import Runtime, System

from .record import Provenance

UNKNOWN_DEVICE = "unknown"  # of a trial that has not reached a worker

_USEFUL_THREADS = 16  # batches this small gain nothing from more
_PACKAGES = "mpsim torch numpy numba triton spacy gensim transformers ray optuna mlflow dvc"


def choose_runtime(device: str, threads: int | None) -> Runtime:
    """The runtime that `--device` and `--threads` ask for. The device `auto` is a GPU if one works."""
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise UserError(f"The number of threads must be at least 1 and at most {MOST_THREADS:,}, not {threads}.")
    return Runtime(choose_device(device), threads or min(allowed_cores(), _USEFUL_THREADS))


def provenance(system: System, task: Task, runtime: Runtime) -> Provenance:
    """The provenance of a trial of this system on this task, in this process."""
    tables = {name: task.tables[name].source for name in system.needs().tables}
    return Provenance(
        sources={"corpus": task.source, **tables},
        commit=commit(),
        versions=versions(),
        device=describe_device(runtime.device),
        threads=runtime.threads,
        kernels=None if runtime.device == UNKNOWN_DEVICE else system.kernels(runtime.device),
    )


def describe_device(device: str) -> str:
    """The device, with its model's name."""
    if device == "cpu" and (processor := _processor()):
        return f"cpu ({processor})"
    if not device.startswith("cuda"):
        return device
    import torch

    return f"{device} ({torch.cuda.get_device_name(device)})"


@cache
def _processor() -> str:
    """The CPU's name with its family and model, since a virtual machine gives many generations one name."""
    file = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"^(.+?)\s*: (.+)$", file.read_text() if file.exists() else "", re.MULTILINE))
    if {"model name", "cpu family", "model"} <= facts.keys():
        return f"{facts['model name']}, {facts['cpu family']}/{facts['model']}"
    return platform.processor()


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the installed packages that can change a result."""
    found = {"python": platform.python_version()}
    for name in _PACKAGES.split():
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


@cache
def commit() -> str | None:
    """The checkout's commit, marked `-dirty` if the code differs from it, or the commit that pip installed."""
    if not (PACKAGE_ROOT / ".git").exists():
        return _installed_commit()
    try:
        head = _git("rev-parse", "--short=12", "HEAD")
        return f"{head}-dirty" if _git("status", "--porcelain", "--", "model", "pipeline") else head
    except (OSError, subprocess.CalledProcessError):
        return None


def _installed_commit() -> str | None:
    with suppress(PackageNotFoundError, KeyError):
        origin = json.loads(distribution("mpsim").read_text("direct_url.json") or "{}")
        return str(origin["vcs_info"]["commit_id"][:12])
    return None


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=PACKAGE_ROOT, capture_output=True, text=True, check=True).stdout.strip()
