"""What a grid or a search found: its winner, the defaults beside it, and each setting's importance."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from mpsim.pipeline.core.text import setting_text
from mpsim.pipeline.stats.ranking import Candidate, Ranking, recorded_candidates
from mpsim.pipeline.sweep.space import settings_at
from mpsim.pipeline.systems.share import SHARE, flat_settings
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM, Range, is_number
from mpsim.pipeline.trial.trial import Trial

from .results import ReportedStudy
from .trials import Trials, joined

Dimension = list[Any] | Range

_BANDS = 4  # that a range is cut into
_MOST_VALUES = 6  # up to here a range of integers, or one with a step, is shown value by value
_EDGE = 0.05  # the share of a range that counts as its edge


class Search:
    """A grid or a search in a report or, with a `system`, that system's share of one that spans several.

    `scores` has the candidates that finished, best first, and `ranks` their places. `finals` retrained the `winner`.
    """

    def __init__(self, study: ReportedStudy, system: str | None = None) -> None:
        self.study, self.manifest, self.system = study, study.manifest, system
        [self.task] = study.tasks
        self.title = study.title_of(self.task)
        self.space = self.manifest.space_of(system) if system else self.manifest.space
        tried = recorded_candidates(self.manifest, study.results.records, system)
        self.ranking = Ranking(tried, self.manifest.objectives)
        self.candidates, self.objective = self.ranking.candidates, self.ranking.objective
        self.scores = {one: one.score for one in self.candidates if one.score is not None}
        self.ranks = {one: rank for rank, one in enumerate(self.scores, 1)}
        self.hyperparameters = {one: one.hyperparameters(self.manifest) for one in self.candidates}
        self._by_id = study.trials.by("trial_id")
        self.trials = joined(map(self.trials_of, self.candidates))
        self.finals = study.trials.where(final=True)
        # The sweep retrained the best candidate, which no longer is the best if its trials have gone missing since.
        retrained = [entry.point for entry in self.manifest.entries if entry.final]
        self.winner = next((one for one in self.candidates if one.point in retrained), self.ranking.best)

    def trials_of(self, candidate: Candidate) -> Trials:
        return joined(self._by_id[trial_id] for trial_id in candidate.trial_ids).distinct

    @property
    def winners_trials(self) -> Trials:
        """The winner's final trials or, if it was not trained again, those that ranked it."""
        return self.trials_of(self.winner) if self.winner and not self.finals else self.finals

    def winner_and_defaults(self) -> tuple["Runs", "Runs | None"]:
        """The runs of the winner, and those of its system's defaults unless it is unknown what these are."""
        assert self.winner is not None
        best = self.winner.records[0].trial
        winner = Runs(self.winner, self.finals or self._final_runs(best, best.settings))
        settings = self._default_settings(best.system)
        if settings is None:
            return winner, None
        ranked = (one for one in self.candidates if one.records and _has(one.records[0].trial, best.system, settings))
        return winner, Runs(next(ranked, None), self._final_runs(best, settings))

    def _default_settings(self, system: str) -> Mapping[str, Any] | None:
        """Where a manifest is too old to have them, a point that changes nothing does."""
        if system in self.manifest.defaults:
            return self.manifest.defaults[system].settings
        unchanged = [one.records[0].trial for one in self.candidates if one.records and not settings_at(one.point)]
        return next((trial.settings for trial in unchanged if trial.system == system), None)

    def _final_runs(self, best: Trial, settings: Mapping[str, Any]) -> Trials:
        """Any study's final trials with these settings, and with the code and the pairs of the `best` trial."""
        compared = {key: digest for key, digest in best.inputs.items() if key in ("train", "dev")}
        for final in self.finals.records[:1]:  # a ranked trial's digests of vectors leave out the test pairs' words
            read = {"test", *final.provenance.sources}
            compared |= {key: digest for key, digest in final.trial.inputs.items() if key in read}
        versions = defaultdict(list)
        for row in self.study.results.trials.where(task=self.task, final=True).distinct:
            trial = row.record.trial if row.record else None
            if trial is None or trial.code != best.code or not _has(trial, best.system, settings):
                continue
            if all(trial.inputs.get(key, digest) == digest for key, digest in compared.items()):
                versions[frozenset(trial.inputs.items())].append(row)
        return max(map(Trials, versions.values()), key=len, default=Trials())

    def by_system(self) -> list["Search"]:
        """The share of each system, that with the best candidate first. Empty unless the study spans systems."""
        return [Search(self.study, system) for system in self.trials.values("system")] if self.manifest.branches else []

    @property
    def listed_changes(self) -> list[dict[str, Any]]:
        """The settings that each candidate changes, if the study is a grid that lists them."""
        listed = self.manifest.space.get(CHANGE)
        return listed if isinstance(listed, list) else []

    @property
    def axes(self) -> list["Axis"]:
        """The settings that vary, in the study's order."""
        axes = [] if self.listed_changes else [Axis(name, dimension) for name, dimension in self.space.items()]
        return [axis for axis in axes if len(axis.labels) > 1]

    def comparable_scores(self) -> tuple[dict[Candidate, float], int | None]:
        """The final scores or, if some were pruned, all scores at the last epoch that those reached, and that epoch.

        The survivors alone would hide the settings that doom a trial. A pruned one ran one fold, so only that counts.
        """
        curves = {one: one.curve(self.objective) for one in self.candidates if one in self.scores or one.pruned}
        epoch = min((max(curve) for one, curve in curves.items() if one.pruned and curve), default=None)
        if epoch is None:
            return self.scores, None
        return {one: curve[epoch] for one, curve in curves.items() if epoch in curve}, epoch

    def importance(self, scores: Mapping[Candidate, float]) -> list["Importance"]:
        """Each setting's main effect (η²), largest first. Empty if the scores are too few or too alike to tell."""
        if len(scores) < 3 or len(set(scores.values())) == 1:
            return []
        mean = fmean(scores.values())
        total = math.fsum((score - mean) ** 2 for score in scores.values())
        found = []
        for axis in self.axes:
            levels = defaultdict(list)
            for candidate, score in scores.items():
                levels[axis.level(self.hyperparameters[candidate])].append(score)
            between = math.fsum(len(level) * (fmean(level) - mean) ** 2 for level in levels.values())
            found.append(Importance(axis.name, between / total, (len(levels) - 1) / (len(scores) - 1)))
        return sorted(found, key=lambda each: -each.share)

    def edges(self, candidate: Candidate) -> list[str]:
        """The numeric settings for which a better value may lie just outside what was tried, in words."""
        values = self.hyperparameters[candidate]
        space = self.manifest.space_of(values.get(SYSTEM))
        ends = {name: edge(dimension, values.get(name)) for name, dimension in space.items()}
        if values.get(SHARE) == 1:  # there are no more pairs to learn from
            ends[SHARE] = None
        return [f"{name} = {setting_text(values[name])} ({end})" for name, end in ends.items() if end]


class Runs(NamedTuple):
    """What a report has of one configuration: its `candidate` if the search tried it, and its `finals`."""

    candidate: Candidate | None
    finals: Trials


def _has(trial: Trial, system: str, settings: Mapping[str, Any]) -> bool:
    """Whether a trial has this system and these settings. It may have more, which a later release added."""
    return trial.system == system and flat_settings(settings).items() <= flat_settings(trial.settings).items()


class Importance(NamedTuple):
    """The share of the scores' variance that lies between a setting's levels, and what chance would put there."""

    name: str
    share: float
    chance: float


class Axis:
    """A setting's values as a few levels: its choices, or bands of its range."""

    def __init__(self, name: str, dimension: Dimension) -> None:
        self.name, self._levels = name, dimension
        if isinstance(dimension, list):
            self._levels = sorted(dimension) if all(map(is_number, dimension)) else dimension
        elif dimension.count <= _MOST_VALUES:
            self._levels = dimension.values
        elif dimension.low == dimension.high:
            self._levels = [dimension.low]

    @property
    def labels(self) -> list[str]:
        levels = self._levels
        if isinstance(levels, list):
            return [setting_text(value) for value in levels]
        cuts = [_value_at(levels, band / _BANDS) for band in range(_BANDS + 1)]
        if not levels.integer:
            return [f"{low:.3g}–{high:.3g}" for low, high in pairwise(cuts)]
        starts = [*(math.ceil(round(cut, 6)) for cut in cuts[:-1]), round(levels.high) + 1]
        return [f"{low}–{high - 1}" if high - low > 1 else str(low) for low, high in pairwise(starts)]

    def level(self, hyperparameters: Mapping[str, Any]) -> int | None:
        """The number of their level, or None if they lie outside this axis."""
        value, levels = hyperparameters.get(self.name), self._levels
        if isinstance(levels, list):
            return levels.index(value) if self.name in hyperparameters and value in levels else None
        share = _share(levels, value)
        return None if share is None else min(int(round(share * _BANDS, 9)), _BANDS - 1)


def edge(dimension: Dimension, value: Any) -> str | None:
    """`top` or `bottom`, if a number is the first or last of the choices, or close to an end of the range."""
    margin = _EDGE
    if isinstance(dimension, list):
        numbers = [choice for choice in dimension if is_number(choice)] or [0]
        dimension, margin = Range(low=min(numbers), high=max(numbers)), 0.0
    share = _share(dimension, value)
    if share is None:
        return None
    if share >= 1 - margin:
        return "top"
    return "bottom" if share <= margin and dimension.low != 0 else None  # nothing lies below none


def _share(span: Range, value: Any) -> float | None:
    """How far along a range a value lies, from 0 to 1. None if it is outside, or the range is a single number."""
    if span.low == span.high or not is_number(value) or not span.low <= value <= span.high:
        return None
    if span.log:
        return math.log(value / span.low) / math.log(span.high / span.low)
    return float(value - span.low) / (span.high - span.low)


def _value_at(span: Range, share: float) -> float:
    return span.low * math.pow(span.high / span.low, share) if span.log else span.low + share * (span.high - span.low)
