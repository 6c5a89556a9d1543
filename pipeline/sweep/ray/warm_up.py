"""Load what a trial will need before its clock starts, so that a worker's first trial costs no more than its next."""

from contextlib import suppress
from importlib import import_module

from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trial.trial import Trial, needs_of, system_files


def warm_up(trial: Trial, task: Task, runtime: Runtime) -> None:
    for file in sorted(system_files(trial.system)):
        with suppress(Exception):  # the trial says what is wrong, or does without, as MP-CNN does without numba
            import_module(".".join(["mpsim", *file.relative_to(PACKAGE_ROOT).with_suffix("").parts]))
    for name in needs_of(trial.system, trial.settings).tables:
        if isinstance(encoder := task.tables[name], Encoder):
            encoder.token_vectors([""], runtime.device, runtime.threads)
