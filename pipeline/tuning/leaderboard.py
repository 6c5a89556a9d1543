"""The leaderboard: each contender's best point and the trivial baseline, against the leader."""

from typing import TYPE_CHECKING, Any

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import MAJORITY
from mpsim.pipeline.core.text import duration, table
from mpsim.pipeline.stats.inference import CONFIDENCE, Verdict, holm, is_significant, verdict
from mpsim.pipeline.stats.ranking import best_first
from mpsim.pipeline.stats.resampling import p_value
from mpsim.pipeline.sweep.space import describe
from mpsim.pipeline.trained import baseline

from .contenders import Contender
from .ranking import DevScore, RankedPoint, Ranking
from .task import TuningTask

if TYPE_CHECKING:
    import pandas as pd

_BASELINE = f"baseline: {baseline.NAME}"


class Leaderboard:
    """A ranking as a data frame, and in words."""

    def __init__(self, ranking: Ranking, tuning: TuningTask, contenders: list[Contender]) -> None:
        self._tuning, self._leader, self._tried = tuning, ranking.best[0], ranking.scored
        self.baseline = ranking.baseline(tuning.task, tuning.objective)
        self._untried = [each.name for each in contenders if each not in self._tried]
        others = [*(each.dev for each in ranking.best[1:]), self.baseline]
        corrected = holm([p_value(dev.against(self._leader.dev)) for dev in others])
        self._p_values = dict(zip(others, corrected, strict=True))
        rows = [*map(self._row_of, ranking.best), self._row(_BASELINE, self.baseline)]
        self._rows = best_first(rows, lambda row: row[tuning.objective], tuning.objective)

    @property
    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._rows).astype({"points": "Int64"})

    def __str__(self) -> str:
        tuning = self._tuning
        metrics = list(dict.fromkeys([tuning.objective, kind_of(tuning.task.target).headline]))
        header = ["model", *metrics, f"against the winner ({CONFIDENCE:.0%})", "points", "training", "settings"]
        rows = [[row["model"], *(f"{row[name]:.4f}" for name in metrics), *self._cells(row)] for row in self._rows]
        lines = [f"Ranked by {tuning.objective} on {tuning.ranked_on}:", table([header, *rows]), *self._findings()]
        return "\n".join(lines)

    def _row_of(self, ranked: RankedPoint) -> dict[str, Any]:
        changes = {k: v for k, v in ranked.candidate.point.items() if k not in ranked.contender.defaults}
        own = {"points": self._tried[ranked.contender], "seconds": ranked.seconds, "trial_id": ranked.id}
        return self._row(ranked.contender.name, ranked.dev) | own | {"settings": changes}

    def _row(self, name: str, dev: DevScore) -> dict[str, Any]:
        change = dev.against(self._leader.dev)
        found = verdict(self._tuning.objective, change.value, clear=is_significant(self._p_values.get(dev, 1.0)))
        return {
            "model": name,
            **dev.metrics,
            "difference": change.value,
            "low": change.low,
            "high": change.high,
            "verdict": "winner" if dev is self._leader.dev else str(found),
        }

    def _cells(self, row: dict[str, Any]) -> list[str]:
        change = f"{row['difference']:+.4f} ({row['low']:+.4f} to {row['high']:+.4f})"
        cells = ["the winner" if row["verdict"] == "winner" else change]
        if "trial_id" not in row:
            return [*cells, "", "", ""]
        settings = describe(row["settings"]) if row["settings"] else "defaults"
        return [*cells, str(row["points"]), duration(row["seconds"]), settings]

    def _findings(self) -> list[str]:
        found = []
        trivial = next(row for row in self._rows if row["model"] == _BASELINE)
        if level := [row["model"] for row in self._rows if row["verdict"] == Verdict.UNCLEAR and row is not trivial]:
            found.append(f"These pairs can't tell the winner from {' or from '.join(level)}.")
        if trivial["verdict"] != Verdict.WORSE:
            found.append("The winner is not clearly better than counting the words that two sentences share.")
        if MAJORITY in trivial:
            found.append(f"Always giving the commoner answer has an accuracy of {trivial[MAJORITY]:.4f}.")
        if self._untried:
            found.append(f"Without a result, which more minutes may bring: {', '.join(self._untried)}.")
        return found
