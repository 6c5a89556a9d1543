"""A search's points as Optuna's trials, for people to read: settings by name, scores, curves and outcomes."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.stats.ranking import mean_score
from mpsim.pipeline.trial.manifest import Manifest, Range, is_number
from mpsim.pipeline.trial.record import Record

from ..space import Point, Space

STOPPED = "stopped"


@dataclass(frozen=True)
class TriedPoint:
    """A point with the values of all its system's keys, and its trials. `absence` says why any has no record."""

    values: Point
    trial_ids: list[str]
    absence: str = STOPPED


def tried_points(manifest: Manifest, records: Mapping[str, Record]) -> list[TriedPoint]:
    """The points of a manifest whose first trial has a record."""
    groups = defaultdict(list)
    for entry in manifest.entries:
        if not entry.final:
            groups[value_digest(entry.point)].append(entry)
    return [
        TriedPoint(
            manifest.filled(entries[0].point, flatten(first.trial.settings)), [entry.trial_id for entry in entries]
        )
        for entries in groups.values()
        if (first := records.get(entries[0].trial_id))
    ]


class OptunaTrials:
    """Makes one Optuna trial of each point, with all its folds and seeds.

    `known` has the values of any points that may lie outside the space. Optuna allows a name just one list of choices,
    or one kind of range, so each setting's distribution covers those and every system's.
    """

    def __init__(self, manifest: Manifest, known: Iterable[Point]) -> None:
        self._objectives, self._planned = manifest.objectives, manifest.trials_per_point
        self.curve_key = f"dev_{manifest.objective}"
        axes = defaultdict(list)
        points: list[Space] = [{key: [value] for key, value in values.items()} for values in known]
        for space in (*(manifest.branches or [manifest.space]), *points):
            for key, axis in space.items():
                axes[key].append(axis)
        self._distributions = {key: _covering(each) for key, each in axes.items()}

    def running(self, point: TriedPoint) -> FrozenTrial:
        return create_trial(state=TrialState.RUNNING, user_attrs={"trial_ids": point.trial_ids}, **self._params(point))

    def ended(self, point: TriedPoint, records: Mapping[str, Record]) -> FrozenTrial:
        """Its intermediate values are those of its first trial, which is the one that ASHA judges."""
        results = [records[trial_id].result for trial_id in point.trial_ids if trial_id in records]
        first = records[point.trial_ids[0]].result.curve if point.trial_ids[0] in records else []
        curve = {int(epoch["epoch"]): epoch[self.curve_key] for epoch in first if self.curve_key in epoch}
        scores = {name: mean_score([each.value(name) for each in results], self._planned) for name in self._objectives}
        outcome = ", ".join(sorted({result.outcome_in_words for result in results} - {"finished"}))
        if not outcome and len(results) < self._planned:
            outcome = point.absence
        elif not outcome and (lacking := [name for name, score in scores.items() if score is None]):
            outcome = f"finished without {lacking[0]}"
        state = {"": TrialState.COMPLETE, "pruned": TrialState.PRUNED}.get(outcome, TrialState.FAIL)
        values = None if outcome else [score or 0.0 for score in scores.values()]
        if state == TrialState.PRUNED and len(scores) == 1:
            values = list(curve.values())[-1:] or None  # as Optuna gives a pruned trial its last score
        seconds = round(sum(result.seconds for result in results), 3)
        notes = {"trial_ids": point.trial_ids, "outcome": outcome or "finished", "seconds": seconds}
        return create_trial(
            state=state, values=values, intermediate_values=curve, user_attrs=notes, **self._params(point)
        )

    def _params(self, point: TriedPoint) -> dict[str, Any]:
        # A null has no place in a range.
        distributions = {
            key: self._distributions[key]
            for key, value in point.values.items()
            if is_number(value) or isinstance(self._distributions[key], CategoricalDistribution)
        }
        params = {  # as Optuna will read them back
            key: each.to_external_repr(each.to_internal_repr(_readable(point.values[key])))
            for key, each in distributions.items()
        }
        return {"params": params, "distributions": distributions}


def _covering(axes: Sequence[list[Any] | Range]) -> BaseDistribution:
    listed = [_readable(value) for axis in axes if isinstance(axis, list) for value in axis]
    if not (ranges := [axis for axis in axes if isinstance(axis, Range)]):
        return CategoricalDistribution(list(dict.fromkeys(listed)))
    numbers = [*filter(is_number, listed), *(end for span in ranges for end in (span.low, span.high))]
    low, high = min(numbers), max(numbers)
    log = low > 0 and all(span.log for span in ranges)
    if all(span.integer for span in ranges) and all(float(number).is_integer() for number in numbers):
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)


def _readable(value: Any) -> Any:
    """Optuna stores no list or mapping as a choice."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
