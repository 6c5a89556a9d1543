"""The learners of one command, in their order, each with the recipe that `train` would give it."""

import logging
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.stats.ranking import Candidate, Ranking
from mpsim.pipeline.sweep.space import Point, settings_at
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.systems.share import SHARE
from mpsim.pipeline.trained import auto
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.prepared import load_task

from .folder import TuningFolder
from .learners import ON_OTHER_ENCODERS, Learner, learner_of, other_encoders, search_space
from .task import TuningTask

logger = logging.getLogger(__name__)

_TENTH = 0.1
_SHARES = (0.3, _TENTH, 0.03, 0.01)
_FEWEST_IN_A_SHARE = 500  # pairs
_PILOTS_FROM = 10_000  # pairs. A tenth of fewer could show no learner to be hopeless.


class Lineup:
    """Those of the `named` learners that can read a task, and those on other encoders that suit it.

    Attributes:
        learners: The likeliest to win come first, after those that take seconds.
        of_train: The one that `train` would choose, if it is among them.
    """

    def __init__(self, named: Sequence[Learner], folder: TuningFolder, tuning: TuningTask, device: str) -> None:
        self._folder, self._tuning, self._device = folder, tuning, device
        self._by_luck: dict[tuple[str, str], bool] = {}  # by the ids of a draw and of a start
        self._params, self._task = load_params(folder.workspace.params), load_task(folder.workspace, tuning.task.name)
        self._recipe, self._settings = cache(self._recipe_of), cache(self._settings_of)
        self.learners = [each for each in named if each in folder.learners]
        self.of_train: Learner | None = None

        fine_tuned = [each.system for each in self.learners if each.system in FINE_TUNED]
        if not fine_tuned:
            return
        chosen = auto.system_for(self._task, self._encoder(ENCODER)).value
        fine_tuned.sort(key=lambda system: system != chosen)
        self.of_train = learner_of({"system": chosen}) if chosen in fine_tuned else None
        first = [each for each in self.learners if each.max_points < math.inf] + [learner_of({"system": fine_tuned[0]})]
        # An encoder is named by a user who wants that one, or for a language that the others lack.
        if ENCODER not in self._params.embeddings.model_fields_set:
            first += other_encoders(fine_tuned, self._task.target.kind)
        self.learners = list(dict.fromkeys([*first, *self.learners]))

    def has_fetched(self, learner: Learner) -> bool:
        return learner in self._folder.learners

    def fetch(self, learner: Learner) -> bool:
        """Download a learner's encoder. If that fails, the learner is left out."""
        try:
            self._folder.add(learner, self._task.name)
        except UserError as error:
            logger.warning(f"Going on without {learner.name}. {error}")
            self.learners.remove(learner)
        return self.has_fetched(learner)

    def starts(self, learner: Learner) -> list[Point]:
        """Its starting points, the slowest first: its recipe, with fewer epochs, and then on a share of the pairs."""
        recipe, epochs = learner.defaults | self._recipe(learner), self._settings(learner).get("train.epochs", 1)
        fewer = sorted({math.ceil(epochs / part) for part in (1.5, 3, 6)} - {epochs}, reverse=True)
        starts = [recipe, *(recipe | {"train.epochs": count} for count in fewer)]
        if learner.system not in FINE_TUNED or self._tuning.folds:  # a share's folds would hold other pairs
            return starts
        shares = [share for share in _SHARES if share * len(self._task.train) >= _FEWEST_IN_A_SHARE]
        return starts + [starts[-1] | {SHARE: share} for share in shares]

    def pilot(self, learner: Learner) -> Point | None:
        """Its start on a tenth of the pairs, if they are many."""
        starts = self.starts(learner) if len(self._task.train) >= _PILOTS_FROM else []
        return next((point for point in starts if point.get(SHARE) == _TENTH), None)

    def rerank(self, ranking: Ranking) -> None:
        """Put last a fine-tuning's draws that lead its best start, but not clearly: the recipe is the safer bet."""
        best_starts: dict[Learner, Candidate] = {}
        doubtful = []
        for candidate in reversed(ranking.scored):
            learner = learner_of(candidate.point)
            if learner.system not in FINE_TUNED:
                continue
            if candidate.point in self.starts(learner):
                best_starts[learner] = candidate
            elif learner in best_starts and self._may_be_luck(candidate, best_starts[learner]):
                doubtful.append(candidate)
        ranking.scored.sort(key=doubtful.__contains__)

    def _may_be_luck(self, draw: Candidate, start: Candidate) -> bool:
        if (draw.id, start.id) not in self._by_luck:
            own, other = map(self._tuning.dev_score, (draw, start))
            self._by_luck[draw.id, start.id] = own.against(other).holds(0)
        return self._by_luck[draw.id, start.id]

    def space(self, learners: Sequence[Learner]) -> dict[str, Any]:
        """The `search` of a study. It has room for one fine-tuned learner of each system."""
        return search_space(learners, self._recipe, self._settings, ranks=self._task.target.kind == "ranking")

    def usual_space(self) -> dict[str, Any]:
        """The space of every command's learners, but for those on other encoders."""
        return self.space([each for each in self._folder.learners if each not in ON_OTHER_ENCODERS])

    def _encoder(self, name: str | None) -> PretrainedEncoder:
        return cast(PretrainedEncoder, self._task.tables[name or ENCODER])

    def _recipe_of(self, learner: Learner) -> Point:
        if learner.system not in FINE_TUNED:
            return {}
        choices = auto.recipe_for(learner.system, self._task, self._encoder(learner.inputs), self._device)
        # A winner is retrained without dev pairs.
        return {each.key: each.value for each in choices if each.key not in auto.BY_THE_DEV_PAIRS}

    def _settings_of(self, learner: Learner) -> dict[str, Any]:
        system = find_system(learner.system, self._folder.workspace.root)
        changes = merge(settings_at(learner.defaults), self._recipe(learner))
        return flatten(self._params.resolve(system, self._task, changes).settings)
