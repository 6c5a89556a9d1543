"""Load what a trial will need before its clock starts, so that a worker's first trial costs no more than its next."""

from contextlib import suppress
from importlib import import_module

from ..embeddings.table import Table
from ..systems.interface import Runtime
from ..trial.task import Task
from ..trial.trial import Trial, needs_of, system_files
from ..workspace import PACKAGE_ROOT


def warm_up(trial: Trial, task: Task, runtime: Runtime) -> None:
    for file in sorted(system_files(trial.system)):
        with suppress(Exception):  # the trial says what is wrong, or does without, as MP-CNN does without numba
            import_module(".".join(["mpsim", *file.relative_to(PACKAGE_ROOT).with_suffix("").parts]))
    for name in needs_of(trial.system, trial.settings).tables:
        if not isinstance(encoder := task.tables[name], Table):
            encoder.token_vectors([""], runtime.device, runtime.threads)
