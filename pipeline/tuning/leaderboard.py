"""The leaderboard: each learner's best candidate and the word-overlap baseline, against the winner."""

from collections import Counter
from typing import Any

import pandas as pd

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import MAJORITY
from mpsim.pipeline.core.text import duration, table
from mpsim.pipeline.stats.inference import CONFIDENCE, Verdict, holm, is_significant, verdict
from mpsim.pipeline.stats.ranking import Ranking, best_first
from mpsim.pipeline.stats.resampling import p_value
from mpsim.pipeline.sweep.space import describe
from mpsim.pipeline.trained import baseline

from .learners import best_of_each, learner_of
from .lineup import Lineup
from .task import TuningTask

_BASELINE = f"baseline: {baseline.NAME}"


class Leaderboard:
    """A tuning's ranking as a data frame, and in words.

    It names those of the `lineup` that have no result.
    """

    def __init__(self, ranking: Ranking, tuning: TuningTask, lineup: Lineup) -> None:
        best, self._tuning, self._of_train = best_of_each(ranking), tuning, lineup.of_train
        self._untried = [each for each in lineup.learners if each not in best]
        scores = {learner.name: tuning.dev_score(candidate) for learner, candidate in best.items()}
        scores[_BASELINE] = tuning.baseline_score()

        winner, *others = scores
        changes = {name: score.against(scores[winner]) for name, score in scores.items()}
        verdicts = {winner: "winner"}
        for name, corrected in zip(others, holm([p_value(changes[name]) for name in others]), strict=True):
            verdicts[name] = str(verdict(tuning.objective, changes[name].value, clear=is_significant(corrected)))

        rows: dict[str, dict[str, Any]] = {}
        for name, change in changes.items():
            interval = {"difference": change.value, "low": change.low, "high": change.high}
            rows[name] = {"model": name, **scores[name].metrics, **interval, "verdict": verdicts[name]}
        points = Counter(learner_of(each.point) for each in ranking.scored)
        for learner, candidate in best.items():
            rows[learner.name] |= {
                "points": points[learner],
                "seconds": candidate.seconds,
                "trial_id": candidate.id,
                "settings": {key: value for key, value in candidate.point.items() if key not in learner.defaults},
            }
        self._rows = best_first(rows.values(), lambda row: row[tuning.objective], tuning.objective)

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._rows).astype({"points": "Int64"})

    def __str__(self) -> str:
        tuning, kind = self._tuning, kind_of(self._tuning.task.target)
        # A fold's trial has no calibration yet, so its accuracy is not what the saved model's would be.
        is_uncalibrated = tuning.folds and kind.default_calibration
        metrics = list(dict.fromkeys([tuning.objective, *([] if is_uncalibrated else [kind.headline])]))
        header = ["model", *metrics, f"against the winner ({CONFIDENCE:.0%})", "points", "training", "settings"]
        rows = [[row["model"], *(f"{row[name]:.4f}" for name in metrics), *_cells(row)] for row in self._rows]
        title = f"Ranked by {tuning.objective} on {tuning.ranked_on}:"
        return "\n".join([title, table([header, *rows]), *self._remarks(metrics)])

    def _remarks(self, shown: list[str]) -> list[str]:
        remarks = []
        trivial = next(row for row in self._rows if row["model"] == _BASELINE)
        level = [row["model"] for row in self._rows if row["verdict"] == Verdict.UNCLEAR and row is not trivial]
        if level:
            remarks.append(f"These pairs can't tell the winner from {' or from '.join(level)}.")
        if trivial["verdict"] != Verdict.WORSE:
            remarks.append("The winner is not clearly better than counting the words that two sentences share.")
        if MAJORITY in trivial and "accuracy" in shown:
            remarks.append(f"Always giving the commoner answer has an accuracy of {trivial[MAJORITY]:.4f}.")
        if self._untried:
            names = ", ".join(each.name for each in self._untried)
            remarks.append(f"Without a result, which more minutes may bring: {names}.")
        if self._of_train in self._untried:
            remarks.append("That includes the model of `mpsim train`, which may beat this winner.")
        return remarks


def _cells(row: dict[str, Any]) -> list[str]:
    change = f"{row['difference']:+.4f} ({row['low']:+.4f} to {row['high']:+.4f})"
    if row["model"] == _BASELINE:
        return [change, "", "", ""]
    settings = describe(row["settings"]) if row["settings"] else "defaults"
    return [
        "the winner" if row["verdict"] == "winner" else change,
        str(row["points"]),
        duration(row["seconds"]),
        settings,
    ]
