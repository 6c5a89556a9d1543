"""The points that a search has drawn, from which it resumes."""

from collections.abc import Iterator
from contextlib import suppress

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.validation import Strict, Versioned, flatten
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import SYSTEM, Manifest

from ..manifest_files import manifest_files
from ..plan import Plan
from ..space import Point


class Draw(Strict):
    """A point that the sampler drew. `trial_id` is its first trial, and `seconds` the time until the next draw."""

    point: Point
    trial_id: str
    seconds: float = 0.0


class Draws(Versioned):
    """The content of a search's journal."""

    draws: list[Draw]


class Journal:
    """The file of a search's draws, in order. It has a point before any record does, and works without MLflow."""

    def __init__(self, plan: Plan, tracker: Tracker) -> None:
        self._workspace, self._plan, self._tracker = plan.workspace, plan, tracker
        self._path = plan.workspace.journals / f"{plan.name}.json"

    def read(self) -> list[Draw]:
        """The file's draws. If none is of today's study, as in a clone or after an import, those of the records."""
        remedy = "Delete it, and the search goes on from its records."
        draws = read_stored(Draws, self._path, remedy).draws if self._path.exists() else []
        if any(self._plan.first_trial(draw.point) == draw.trial_id for draw in draws):
            return draws
        return self._recorded() + draws

    def write(self, draws: list[Draw]) -> None:
        write_text(self._path, Draws(draws=draws).model_dump_json())

    def _recorded(self) -> list[Draw]:
        plan = self._plan
        records = self._tracker.read_study(plan.name, strict=False)
        trials = [record.trial for _, record in sorted(records.items())]
        settings = [flatten(trial.settings) | {SYSTEM: trial.system} for trial in trials]
        guessed = ({key: each.get(key) for key in branch} for each in settings for branch in plan.branches)
        points: dict[str, Point] = {}
        for point in (*self._listed(), *plan.starts, *guessed):
            if (trial_id := plan.first_trial(point)) and trial_id in records:
                points.setdefault(trial_id, point)
        draws = [Draw(point=point, trial_id=trial_id) for trial_id, point in points.items()]
        # The records don't tell the time spent, but a tested winner shows that it was up.
        minutes = plan.study.budget.minutes
        if minutes and any(job.id in records for draw in draws for job in plan.winner_jobs(draw.point)):
            draws[-1] = draws[-1].model_copy(update={"seconds": 60 * minutes})
        return draws

    def _listed(self) -> Iterator[Point]:
        """The points of the study's manifests, and of their exports, which know their order."""
        for file in manifest_files(self._workspace, self._plan.name):
            with suppress(OSError, UserError):
                yield from (entry.point for entry in read_stored(Manifest, file, "").entries)
