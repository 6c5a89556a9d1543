"""Load what a trial needs before its clock starts, so that a worker's first trial costs no more than its next."""

from collections.abc import Set
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from mpsim.pipeline.core.files import PACKAGE_ROOT, package_files
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.systems.common.sentence_vectors import Pools
from mpsim.pipeline.systems.interface import Runtime, System


def warm_up(system: System, files: Set[Path], task: Task, runtime: Runtime) -> None:
    """Import these of the package's `files`, and put an encoder on the device."""
    other_kernels = PACKAGE_ROOT / "model" / "mpcnn" / ("gpu" if runtime.device == "cpu" else "cpu")
    for file in sorted(each for each in files & set(package_files()) if not each.is_relative_to(other_kernels)):
        module = ".".join(["mpsim", *file.relative_to(PACKAGE_ROOT).with_suffix("").parts])
        with suppress(Exception):  # the trial says what is wrong, or does without, as MP-CNN does without numba
            import_module(module.removesuffix(".__init__"))
    for name in system.needs().tables:
        if isinstance(encoder := task.tables[name], Encoder):
            encoder.token_vectors([""], runtime.device, runtime.threads)
            if isinstance(system, Pools):
                encoder.sentence_vectors([""], None, runtime.device, runtime.threads)
