"""Turn a user's pairs into a prepared task and a search of the contenders."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpsim.model.files import replacing
from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.preprocess import assemble_task
from mpsim.pipeline.data.settings import HOLDOUT
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.data.task_store import save_splits
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.sweep.study import InlineStudy
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trained.adapt import FEW_PAIRS, adaptations
from mpsim.pipeline.workspace.params import ALL_TASKS, Params, load_params
from mpsim.pipeline.workspace.prepared import load_vectors
from mpsim.pipeline.workspace.stages import embed

from .contenders import Contender, search_space
from .folder import TuningFolder
from .request import Request, has_extra
from .standings import held_out

logger = logging.getLogger(__name__)

STUDY = "tune"
FEWEST_PAIRS = 30
_FEW_FOR_THREE_FOLDS = 500


@dataclass(frozen=True)
class Problem:
    """What a tuning ranks its models on: the task's dev pairs, or `folds` of its training pairs.

    The `test` pairs stay out of the task, so no trial can see them. `spare` says that the dev pairs were held out of
    the training file, and may be learnt from at the end.
    """

    task: Task
    test: Pairs[Sentence] | None
    folds: int | None
    spare: bool
    objective: str

    @property
    def ranked_on(self) -> str:
        if self.task.dev is None:
            return f"{self.folds} folds of the {len(self.task.train):,} pairs"
        return f"{len(self.task.dev):,} {'held-out' if self.spare else 'dev'} pairs"

    def digest(self, request: Request) -> str:
        """Of all that makes a later command another tuning, rather than more of this one."""
        pairs, options = self.task.digests((), parse=False, with_test=False), request.options
        scale = [self.task.target.low, self.task.target.high]
        return value_digest([self.task.name, pairs, scale, self.objective, options.seed, options.settings])


def pose(request: Request) -> Problem:
    readings, file = request.readings, Path(request.name)
    if (count := len(readings["train"].pairs)) < FEWEST_PAIRS:
        raise UserError(
            f"{file}: {count} pairs are too few to tell models apart, which takes at least {FEWEST_PAIRS}. "
            "Label more, or use `mpsim train --system cosine`, which needs few."
        )
    holdout = (HOLDOUT if count >= FEW_PAIRS else 0) if request.holdout is None else request.holdout
    name = "-".join(re.findall(r"\w+", file.stem[:60])) or "pairs"
    by_split = {split: [reading] for split, reading in readings.items()}
    task = assemble_task(name, file.name, by_split, request.range, holdout, None, parse=False)
    folds = None if task.dev else 3 if count >= _FEW_FOR_THREE_FOLDS else 5
    objective = _objective(task, folds, request.options.objective)
    return Problem(replace(task, test=None), task.test, folds, bool(task.dev) and "dev" not in readings, objective)


def prepare(problem: Problem, request: Request, folder: TuningFolder) -> tuple[list[Contender], InlineStudy]:
    """Fill the workspace. Returns the contenders whose inputs are at hand, and their search."""
    task, options, workspace = problem.task, request.options, folder.workspace
    contenders = options.contenders
    systems = {each.system: find_system(each.system) for each in contenders}
    plain = {name: flatten(Params().settings(system, task.name)) for name, system in systems.items()}
    # As `mpsim train` would choose them, so that the search starts from that command's model.
    adapted = {name: {one.key: one.value for one in adaptations(task, plain[name], set())} for name in systems}
    declared = {"folder": ".", "train": request.name, "positive": request.positive}
    tuned = {name: {ALL_TASKS: merge(changes)} for name, changes in adapted.items() if changes}
    folder.write_params({"format": 1, "tasks": {task.name: declared}, "tuned": tuned, **merge(options.settings)})
    with replacing(workspace.prepared / task.name) as scratch:
        save_splits(task, scratch)
    if any(each.inputs == "glove" for each in contenders):
        params = load_params(workspace.params)
        embed(workspace, "glove", params.embeddings, params.download.source)
    contenders = _with_encoder_if_at_hand(contenders, problem, request, folder)
    keys: dict[str, Any] = {
        "description": f"`mpsim tune` on {request.name}",
        "tasks": [task.name],
        "seeds": [],
        "search": search_space(
            contenders, {each.system: plain[each.system] | adapted[each.system] for each in contenders}
        ),
        "start": [point for each in contenders for point in each.starts],
        "objective": problem.objective,
        "folds": problem.folds,
        "tuning_seed": options.seed,
        "budget": {"minutes": options.minutes},
    }
    return contenders, InlineStudy(STUDY, keys, workspace.root)


def _objective(task: Task, folds: int | None, asked: str | None) -> str:
    kind = kind_of(task.target)
    parts = [held_out(task, Fold(index=index, count=folds) if folds else None).gold for index in range(folds or 1)]
    everywhere = [name for name in kind.evaluate(parts[0], parts[0]) if all(name in kind.evaluate(y, y) for y in parts)]
    if np.ptp(np.concatenate(parts)) == 0:
        raise UserError(f"The labels of the pairs that would rank the models are all {parts[0][0]:g}. They must vary.")
    if asked and asked not in everywhere:
        raise UserError(f"--objective: these labels give no '{asked}'. {suggestion(asked, everywhere)}")
    return asked or next(filter(everywhere.__contains__, kind.validation_metrics))


def _with_encoder_if_at_hand(
    contenders: list[Contender], problem: Problem, request: Request, folder: TuningFolder
) -> list[Contender]:
    """Offline, the default encoder is done without. One that the user asked for is not."""
    others = [each for each in contenders if not each.reads_encoder]
    if not has_extra():
        logger.info("With the extra mpsim[transformers], a pretrained encoder would be tried too. It often wins.")
    elif others != contenders:
        try:
            load_vectors(folder.workspace, problem.task.name, ENCODER)
        except UserError as error:
            if "embeddings.encoder.model" in request.options.settings or "cross_encoder" in request.options.systems:
                raise
            logger.warning(f"Going on without a pretrained encoder. {error}")
            return others
    return contenders
