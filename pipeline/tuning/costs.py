"""How long a point's trainings will take, corrected by those that have ended."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median
from typing import Any

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.space import Point

from .contenders import Contender, contender_of
from .problem import Problem

_TELLING_SECONDS = 5.0


def modelled(system: str, settings: Mapping[str, Any], pairs: float, words: float) -> float:
    flat = flatten(settings)
    epochs, batch = flat.get("train.epochs", 1), flat.get("train.batch_size", 1)
    encoder = "encoder" in flat.get(f"{system}.inputs", ())
    match system:
        case "mpcnn":
            each = (pairs * (0.022 / batch + 9e-4) + words * 6e-5) * (1.5 if encoder else 1)
        case "cross_encoder":
            each = words * (3e-4 + 1.7e-4 * (flat["cross_encoder.trained_layers"] or 6))
        case "cosine" | "aligner":
            words, each = words * min(1, 2000 / pairs), 0.5
        case _:
            each = words * 5e-5
    return 1 + epochs * each + encoder * words * 3.3e-4


class Costs:
    def __init__(self, problem: Problem) -> None:
        task, folds = problem.task, problem.folds
        self._pairs, self._words = len(task.train), sum(len(each.words) for each in task.train.sentences)
        self._share = 1 - 1 / folds if folds else 1.0
        self._whole = 1 + len(task.dev or ()) / self._pairs
        self._test_words = sum(len(each.words) for each in problem.test.sentences) if problem.test else 0
        self._ratios: dict[Contender | None, list[float]] = {}
        self._settings: dict[str, tuple[str, dict[str, Any]]] = {}

    def learn(self, schedule: Schedule) -> None:
        self._ratios = defaultdict(list)
        for candidate in schedule.candidates:
            expected = self._modelled(schedule, candidate.point, self._share)
            for job in candidate.jobs:
                if (record := schedule.records.get(job.id)) and record.result.outcome == "finished":
                    for key in (contender_of(candidate.point), *[None] * (expected > _TELLING_SECONDS)):
                        self._ratios[key].append(record.result.seconds / expected)

    def trial(self, schedule: Schedule, point: Point) -> float:
        return self._ratio(point) * self._modelled(schedule, point, self._share)

    def retraining(self, schedule: Schedule, point: Point) -> float:
        return self._ratio(point) * self._modelled(schedule, point, self._whole)

    def test(self, point: Point) -> float:
        return self._test_words * (3e-4 if contender_of(point).reads_encoder else 4e-5)

    def _ratio(self, point: Point) -> float:
        return median(self._ratios.get(contender_of(point)) or self._ratios.get(None) or [1.0])

    def _modelled(self, schedule: Schedule, point: Point, share: float) -> float:
        if (key := value_digest(point)) not in self._settings:
            trial = schedule.plan.tuning_jobs(point)[0].trial
            self._settings[key] = trial.system, trial.settings
        return modelled(*self._settings[key], share * self._pairs, share * self._words)
