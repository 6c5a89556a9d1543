"""Load what a trial will need before its clock starts, so that a worker's first trial costs no more than its next."""

from collections.abc import Set
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.core.source_digest import package_files
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.systems.interface import Runtime, System


def warm_up(system: System, files: Set[Path], task: Task, runtime: Runtime) -> None:
    for file in sorted(files & set(package_files())):
        with suppress(Exception):  # the trial says what is wrong, or does without, as MP-CNN does without numba
            import_module(
                ".".join(["mpsim", *file.relative_to(PACKAGE_ROOT).with_suffix("").parts]).removesuffix(".__init__")
            )
    for name in system.needs().tables:
        if isinstance(encoder := task.tables[name], Encoder):
            encoder.token_vectors([""], runtime.device, runtime.threads)
