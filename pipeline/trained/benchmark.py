"""Run the benchmark of `model.benchmark` on a built-in task."""

import json
import logging
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mpsim.model.mpcnn import benchmark
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.gpus import choose_device
from mpsim.pipeline.data.settings import DownloadSource
from mpsim.pipeline.systems.common.encoding import encode
from mpsim.pipeline.systems.common.inputs import Inputs
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.workspace.builtin import builtin_task
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

logger = logging.getLogger(__name__)


def workload_of(name: str, source: DownloadSource) -> benchmark.Workload:
    """The shipped full model, whatever the workspace at hand says, so that figures compare between machines."""
    spec = find_system("mpcnn")
    system = spec.build(load_params(Workspace(PACKAGE_ROOT).params).settings(spec, name))
    architecture = system.settings.mpcnn
    task = builtin_task(name, architecture.inputs, source)
    inputs = Inputs(architecture.inputs, architecture.lowercase)
    pairs, vocabularies = encode(task.train, task.tables, inputs, Runtime())
    return benchmark.Workload(
        pairs, [each.vectors for each in vocabularies], task.train.gold, task.target, architecture
    )


def count_gpu_work(name: str, source: DownloadSource, rounds: int) -> dict[str, Any]:
    if not find_spec("triton"):
        raise UserError("--gpu-work needs Triton, which is made for Linux. There, run `pip install triton`.")
    figures = benchmark.measure_gpu_work(workload_of(name, source), rounds)
    return {key: round(value, 2) for key, value in figures.items()}


def bench(name: str, source: DownloadSource, device: str, threads: int, rounds: int, scaling: bool) -> dict[str, Any]:
    """The timing has a process of its own, so that its peak memory leaves out the tagger and the full vectors."""
    device = choose_device(device)
    with tempfile.TemporaryDirectory() as folder:
        workload_of(name, source).save(path := Path(folder) / "workload.npz")
        logger.info(f"Timing {name} on the {device} with {threads} thread(s), in {rounds} rounds.")
        options = [f"--device={device}", f"--threads={threads}", f"--rounds={rounds}", *["--scaling"] * scaling]
        done = subprocess.run(
            [sys.executable, "-P", "-m", "mpsim.model.benchmark", path, *options], stdout=subprocess.PIPE
        )
    if done.returncode:
        raise UserError(f"The benchmark ended with status {done.returncode}. Check that it has enough memory.")
    return dict(json.loads(done.stdout))
