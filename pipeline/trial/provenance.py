"""Where a result came from: its data's sources, the commit, the libraries' versions and the device."""

import json
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, version

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.interface import Runtime, System

from .record import Provenance

UNKNOWN_DEVICE = "unknown"  # of a trial that has not reached a worker

_PACKAGES = "mpsim torch numpy numba triton spacy gensim transformers ray optuna mlflow dvc"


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
    """The device, with a GPU's model name."""
    if not device.startswith("cuda"):
        return device
    import torch

    return f"{device} ({torch.cuda.get_device_name(device)})"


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
