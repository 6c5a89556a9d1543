"""Run a tuning to its end. Like the sweep's driver, this takes over its process's signals."""

import logging
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mpsim.pipeline.core.environment import environment
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.text import duration
from mpsim.pipeline.sweep.driver import IncompleteStudy, run_sweep
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.ray.session import check_cluster
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.signals import Interrupted, Interrupts
from mpsim.pipeline.sweep.study import InlineStudy
from mpsim.pipeline.tracking.frame import recorded_frame
from mpsim.pipeline.trained.baseline import overlap_agreement, polarity_remedy
from mpsim.pipeline.trained.storage.card import results_text

from .budget import TimeBudget
from .leaderboard import Leaderboard
from .request import Request
from .study import prepare_study, vector_digests
from .task import TuningTask, split_pairs
from .winner import Winner

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    """What a tuning found, besides the model in OUT. `signal` is the number of the one that stopped it early."""

    summary: str
    leaderboard: "pd.DataFrame"
    trials: "pd.DataFrame"
    signal: int | None


@environment({"MLFLOW_TRACKING_URI": ""})  # a tuning's records stay with its weights, and need no server
def run_tuning(request: Request) -> Findings:
    options, folder, tuning = request.options, request.folder, split_pairs(request)
    check_cluster()
    with folder.opened(tuning.digest(request), request.started):
        logger.info(f"Models are ranked by their {tuning.objective} on {tuning.ranked_on}.")
        study, contenders = prepare_study(tuning, request)
        command = value_digest([options.minutes, [each.name for each in contenders]])
        winner = Winner(tuning, folder, request.positive)
        _check_unchanged(request, tuning, study, winner)
        if overlap_agreement(tuning.task).is_reversed:
            remedy = polarity_remedy(tuning.task, request.positive)
            logger.warning(f"The labels fall as sentences get more alike, which few systems can learn. {remedy}")
        budget = TimeBudget(request, tuning, contenders, _seconds(request, command), winner.keep)
        signal, failed = None, False
        try:
            run_sweep(folder.workspace, study, options.jobs, steering=budget)
        except IncompleteStudy as error:
            logger.warning(str(error))
            failed = True
        except Interrupted as interrupt:
            if not budget.ranking.best:
                raise
            signal = interrupt.number
        if not (budget.ranking.best and (schedule := budget.schedule)):
            raise UserError("No model could be trained. `mpsim train` on the same pairs says why.")
        if problem := winner.reversal_problem(budget.ranking.best[0]):
            raise UserError(problem)
        board = Leaderboard(budget.ranking, tuning, contenders)
        blocks = [str(board)]
        try:
            if signal is None:
                with Interrupts():
                    retrain = budget.allows_retraining(schedule)
                    history = winner.finish(budget.ranking.best[0], board.baseline, retrain, options.bundle)
                results = results_text(history.metrics, history.baseline, tuning.task.target.classes, history.confusion)
                blocks += [results] * (tuning.test is not None)
                folder.update(finished=None if failed else command)
                more = (
                    "More --minutes would go on from here." if budget.has_more_to_try() else "Nothing is left to try."
                )
                logger.info(f"This took {duration(time.time() - request.started)}. {more}")
        except Interrupted as interrupt:
            signal = interrupt.number
    trials = recorded_frame([schedule.manifest()], schedule.records, {})
    return Findings("\n\n".join(blocks), board.frame, trials, signal)


def _check_unchanged(request: Request, tuning: TuningTask, study: InlineStudy, winner: Winner) -> None:
    """Start anew unless the earlier commands' results still count. Else any new point would replace the winner."""
    folder = request.folder
    digests = vector_digests(tuning, folder)
    changed = [name for name, digest in digests.items() if folder.state.vectors.get(name, digest) != digest]
    if changed:
        how = f"before the content of its input '{changed[0]}' changed. To go on with it, restore that"
        folder.start_anew(how, request.started)
    elif folder.saved and not winner.is_ranked(Schedule(Plan(folder.workspace, study))):
        how = "by trials that no longer count: their vectors, their records or mpsim's code have changed"
        folder.start_anew(how, request.started)
    folder.update(vectors=folder.state.vectors | digests)


def _seconds(request: Request, command: str) -> float:
    """The time that the tuning may have had in all. The same command again, once it has finished, gets none."""
    folder, minutes = request.folder, request.options.minutes
    if folder.saved and (folder.state.finished == command or folder.seconds >= 60 * minutes):
        logger.info(f"The tuning of {folder.out} has had its {minutes:g} minute(s): --minutes counts all its commands.")
        return 0
    if folder.saved:
        logger.info(f"Going on with the tuning of {folder.out}, which has had {duration(folder.seconds)}.")
    return 60 * minutes
