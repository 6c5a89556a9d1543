"""mpsim: train, sweep and score sentence similarity models.

>>> model = mpsim.train("pairs.csv", system="cosine")
>>> model.score([("A cat sleeps.", "A kitten is napping.")])

`mpsim.systems` and `mpsim.nn` hold what a system of your own is written with.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name's module is imported on first use, which keeps `import mpsim` instant, and model/ usable alone.
_MODULES = {
    "load": "api.models",
    "train": "api.models",
    "TrainedModel": "trained.model",
    "tune": "api.tuning",
    "TuneResult": "api.tuning",
    "run_study": "api.studies",
    "trials": "api.studies",
    "predictions": "api.predictions",
    "StudyResult": "api.studies",
    "UserError": "core.errors",
}
__all__ = [
    "StudyResult",
    "TrainedModel",
    "TuneResult",
    "UserError",
    "load",
    "predictions",
    "run_study",
    "train",
    "trials",
    "tune",
]

if TYPE_CHECKING:
    from .pipeline.api.models import load, train
    from .pipeline.api.predictions import predictions
    from .pipeline.api.studies import StudyResult, run_study, trials
    from .pipeline.api.tuning import TuneResult, tune
    from .pipeline.core.errors import UserError
    from .pipeline.trained.model import TrainedModel
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        from .pipeline.core.environment import environment

        with environment({}):  # some libraries set variables as they are imported
            return getattr(import_module(f".pipeline.{_MODULES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
