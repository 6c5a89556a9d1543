"""The leaderboard: each contender's best point and the trivial baseline, against the leader."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import MAJORITY
from mpsim.pipeline.core.display import duration, table
from mpsim.pipeline.stats.inference import CONFIDENCE, Verdict, verdict
from mpsim.pipeline.stats.ranking import best_first
from mpsim.pipeline.sweep.space import describe
from mpsim.pipeline.trained import baseline

from .contenders import Contender, contender_of
from .problem import Problem
from .standings import Entrant, Standing, Standings

if TYPE_CHECKING:
    import pandas as pd

_BASELINE = f"baseline: {baseline.NAME}"


class Leaderboard:
    """The standings as a data frame, and in words."""

    def __init__(self, standings: Standings, problem: Problem, contenders: list[Contender]) -> None:
        self._problem, entrants = problem, standings.entrants
        self._leader, self.baseline = entrants[0], standings.baseline()
        self._tried = Counter(contender_of(each.point) for each in standings.schedule.ranking)
        self._untried = [each.name for each in contenders if each not in self._tried]
        rows = [*map(self._row_of, entrants), self._row(_BASELINE, self.baseline)]
        self._rows = best_first(rows, lambda row: row[problem.objective], problem.objective)

    @property
    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._rows).astype({"points": "Int64"})

    def __str__(self) -> str:
        problem = self._problem
        metrics = list(dict.fromkeys([problem.objective, kind_of(problem.task.target).headline]))
        header = ["model", *metrics, f"against the winner ({CONFIDENCE:.0%})", "points", "training", "settings"]
        rows = [[row["model"], *(f"{row[name]:.4f}" for name in metrics), *self._cells(row)] for row in self._rows]
        lines = [f"Ranked by {problem.objective} on {problem.ranked_on}:", table([header, *rows]), *self._findings()]
        return "\n".join(lines)

    def _row_of(self, entrant: Entrant) -> dict[str, Any]:
        changes = {k: v for k, v in entrant.candidate.point.items() if k not in entrant.contender.defaults}
        own = {"points": self._tried[entrant.contender], "seconds": entrant.seconds, "trial_id": entrant.id}
        return self._row(entrant.contender.name, entrant.standing) | own | {"settings": changes}

    def _row(self, name: str, standing: Standing) -> dict[str, Any]:
        change = standing.against(self._leader.standing)
        found = verdict(self._problem.objective, change.value, clear=not change.holds(0))
        return {
            "model": name,
            **standing.metrics,
            "difference": change.value,
            "low": change.low,
            "high": change.high,
            "verdict": "winner" if standing is self._leader.standing else str(found),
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
            found.append(f"Not tried to its end, which more minutes may allow: {', '.join(self._untried)}.")
        return found
