"""Run a tuning to its end. Like a sweep, it takes over its process's signals."""

import logging
import time
from dataclasses import dataclass

import pandas as pd

from mpsim.pipeline.core.environment import environment
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.text import duration
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.sweep.driver import IncompleteStudy, open_driver
from mpsim.pipeline.sweep.ray.session import check_cluster
from mpsim.pipeline.sweep.signals import Interrupted, Interrupts
from mpsim.pipeline.tracking.frame import recorded_frame
from mpsim.pipeline.trained.auto import AUTO, as_learnt
from mpsim.pipeline.trained.baseline import overlap_agreement, polarity_remedy
from mpsim.pipeline.trained.precision import check_binary
from mpsim.pipeline.trained.storage.card import results_text

from .folder import TuningFolder
from .leaderboard import Leaderboard
from .learners import learner_of
from .options import Options
from .rounds import Rounds
from .task import split_pairs
from .winner import Winner

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    """What a tuning found, besides the model in OUT. `signal` is the number of the one that stopped it early."""

    summary: str
    leaderboard: pd.DataFrame
    trials: pd.DataFrame
    signal: int | None


@environment({"MLFLOW_TRACKING_URI": ""})  # a tuning's records stay with its weights, and need no server
def run_tuning(options: Options, raw: RawTask) -> Findings:
    """Search for the best model, and save it in OUT. Raises Interrupted if a signal comes before the first result."""
    for system in options.systems or [AUTO]:
        raw = as_learnt(raw, system, decides=bool(options.precision or raw.range))
    folder, tuning = TuningFolder(options), split_pairs(raw, options.objective)
    if options.precision:
        check_binary(tuning.task)
    if not options.in_process:
        check_cluster()
    with folder.opened(tuning):
        logger.info(f"Models are ranked by their {tuning.objective} on {tuning.ranked_on}.")
        if overlap_agreement(tuning.task).is_reversed:
            remedy = polarity_remedy(tuning.task, tuning.positive)
            logger.warning(f"The labels fall as sentences get more alike, which few systems can learn. {remedy}")
        rounds, winner = Rounds(tuning, folder, options), Winner(tuning, folder)
        if folder.saved and not winner.is_among(rounds.results().ranking):  # else any new result would replace it
            folder.start_anew(
                "by trials that no longer count: their vectors, their records or mpsim's code have changed"
            )
            rounds = Rounds(tuning, folder, options)
        command = value_digest([float(options.minutes), [each.name for each in rounds.lineup.learners]])
        rounds.end = _end_time(folder, options.minutes, command)

        signal, is_complete = None, False
        try:
            is_complete = _run_rounds(rounds, winner, folder, options)
        except Interrupted as interrupt:
            signal = interrupt.number
        results = rounds.results()
        leader = results.ranking.best
        if leader is None and signal:
            raise Interrupted(signal)
        if leader is None:
            raise UserError("No model could be trained. `mpsim train` on the same pairs says why.")
        problem = winner.reversal_problem(leader)
        if problem:
            raise UserError(problem)

        board = Leaderboard(results.ranking, tuning, rounds.lineup)
        summary = str(board)
        try:
            with Interrupts():
                winner.keep(results.ranking)
                if signal is None:
                    history = winner.finish(leader, retrain=rounds.has_time_to_retrain(results), bundle=options.bundle)
        except Interrupted as interrupt:
            signal = interrupt.number
        if signal is None:
            folder.update(finished=command if is_complete else None)
            if tuning.test:
                classes = tuning.task.target.classes
                summary += "\n\n" + results_text(history.metrics, history.baseline, classes, history.confusion)
            scored = [learner_of(each.point) for each in results.ranking.scored]
            can_go_on = any(scored.count(each) < each.max_points for each in rounds.lineup.learners)
            outlook = "More --minutes would go on from here." if can_go_on else "Nothing is left to try."
            logger.info(f"This took {duration(time.time() - options.started)}. {outlook}")
    return Findings(summary, board.frame, recorded_frame([results.manifest()], results.records, {}), signal)


def _run_rounds(rounds: Rounds, winner: Winner, folder: TuningFolder, options: Options) -> bool:
    """Run each round as a sweep, saving every new leader. Returns whether no trial failed."""
    is_complete = True
    in_process, bars = rounds.needs_no_ray, not options.in_process
    with open_driver(folder.workspace, "mpsim tune", options.jobs, in_process=in_process, bars=bars) as driver:
        for schedule in rounds:
            schedule.on_end.append(lambda _: winner.keep(schedule.ranking))  # noqa: B023 - called only in this round
            driver.run(schedule)
            if schedule.failures:
                logger.warning(str(IncompleteStudy(schedule)))
                is_complete = False
        driver.run(rounds.results())  # so that the manifest and optuna.db have the whole space, and not a round's
    return is_complete


def _end_time(folder: TuningFolder, minutes: float, command: str) -> float:
    """When the tuning must have ended. The same `command` again, once it has finished, gets no more time."""
    spent = time.time() - folder.began
    if folder.saved and (folder.state.finished == command or spent >= 60 * minutes):
        logger.info(f"The tuning of {folder.out} has had its {minutes:g} minute(s): --minutes counts all its commands.")
        return 0
    if folder.saved:
        logger.info(f"Going on with the tuning of {folder.out}, which has had {duration(spent)}.")
    return folder.began + 60 * minutes
