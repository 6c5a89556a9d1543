"""Run a tuning to its end. Like the sweep's driver, this takes over its process's signals."""

import logging
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mpsim.pipeline.core.display import duration, table
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.sweep.driver import IncompleteStudy, run_sweep
from mpsim.pipeline.sweep.signals import Interrupted
from mpsim.pipeline.tracking.frame import recorded_frame
from mpsim.pipeline.trained.storage.card import metric_rows

from .budget import Budget
from .folder import TuningFolder
from .leaderboard import Leaderboard
from .problem import pose, prepare
from .request import Request
from .winner import Winner

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What a tuning found, besides the model in OUT. `signal` is the number of the one that stopped it early."""

    summary: str
    leaderboard: "pd.DataFrame"
    trials: "pd.DataFrame"
    signal: int | None


def run_tuning(request: Request) -> Outcome:
    options, problem = request.options, pose(request)
    folder = TuningFolder(options.out, overwrite=options.overwrite)
    with folder.opened(problem.digest(request)):
        _announce(options.minutes, folder)
        logger.info(f"Models are ranked by their {problem.objective} on {problem.ranked_on}.")
        contenders, study = prepare(problem, request, folder)
        winner, signal, failure = Winner(problem, folder), None, "Try `mpsim train`, which says why."
        budget = Budget(request, problem, contenders, folder, winner)
        try:
            run_sweep(folder.workspace, study, options.jobs, steering=budget)
        except IncompleteStudy as error:
            failure = str(error)
            logger.warning(failure)
        except Interrupted as interrupt:
            if not budget.has_leader():
                raise
            signal = interrupt.number
        if not budget.has_leader():
            raise UserError(f"No model could be trained. {failure}")
        standings = budget.standings
        board, leader = Leaderboard(standings, problem, contenders), standings.entrants[0]
        if signal is None:
            winner.finish(leader, board.baseline, retrain=budget.allows_retraining(), bundle=options.bundle)
            # Used up, so that the same command again has nothing to do.
            folder.update(seconds=max(folder.state.seconds, 60 * options.minutes))
        schedule, saved = standings.schedule, folder.saved
        blocks = [str(board)]
        if signal is None and saved and "test" in saved.history.metrics:
            blocks.append(table(metric_rows(saved.history.metrics, saved.history.baseline)))
        logger.info(f"This took {duration(time.time() - request.started)}. With more --minutes, the command goes on.")
    return Outcome(
        "\n\n".join(blocks), board.frame, recorded_frame([schedule.manifest()], schedule.records, {}), signal
    )


def _announce(minutes: float, folder: TuningFolder) -> None:
    if (spent := folder.state.seconds) >= 60 * minutes:
        logger.info(f"The tuning of {folder.out} has had its {minutes:g} minute(s): --minutes counts all its commands.")
    elif spent:
        logger.info(
            f"Going on with the tuning of {folder.out}, for the {duration(60 * minutes - spent)} that are left."
        )
