"""The workspace's optuna.db, with a study for each search, for `optuna.load_study` and optuna-dashboard.

It is a view of the records. No search reads it, and no trouble with it stops a sweep.
"""

import json
import logging
import sqlite3
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState, create_trial
from sqlalchemy.pool import NullPool

from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import UserError, first_line
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.stats.ranking import Candidate, recorded_candidates
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import Manifest, Range, is_number
from mpsim.pipeline.workspace.paths import Workspace

from .lock import current_driver
from .manifests import exported_folders, manifest_folders
from .schedule import Schedule
from .search import directions
from .space import Point, Space

logger = logging.getLogger(__name__)

_OURS = "mpsim_view"  # the attribute that marks a study as one of ours, with the version of its layout
_STOPPED = "stopped"
_LOCK_TIMEOUT = 2.0


@contextmanager
def shown_in_optuna(schedule: Schedule) -> Iterator[None]:
    """Keep a search's study up to date while it runs. The caller holds the workspace's lock.

    After any trouble the updates stop, and the study is rebuilt at the end.
    """
    plan, workspace, manifest = schedule.plan, schedule.plan.workspace, schedule.manifest()
    starts = [(point, flatten(plan.tuning_jobs(point)[0].trial.settings)) for point in plan.starts]
    view = _View(manifest, {value_digest(point): manifest.filled(point, settings) for point, settings in starts})
    database: _Database | None = None

    def ended(candidate: Candidate) -> FrozenTrial:
        return view.ended(candidate, failed=not schedule.failures.keys().isdisjoint(candidate.trial_ids))

    def rebuild() -> None:
        nonlocal database
        with _warning_on_error(workspace):
            opened = _Database(workspace)
            opened.stop_running()
            opened.replace(manifest, list(map(ended, schedule.candidates)))
            database = opened
            if opened.is_new:
                others = [each for each in search_manifests(workspace) if each.study != plan.name]
                _show_recorded(opened, others, schedule.tracker)

    def write(trial: FrozenTrial) -> None:
        nonlocal database
        opened, database = database, None
        if opened and workspace.optuna_db.exists():
            with _warning_on_error(workspace):
                opened.write(plan.name, trial)
                database = opened

    rebuild()
    schedule.on_progress.append(lambda candidate, epoch: write(view.running(candidate, epoch)))
    schedule.on_end.append(lambda candidate: write(ended(candidate)))
    try:
        yield
    finally:
        if database and workspace.optuna_db.exists():
            with _warning_on_error(workspace):
                database.stop_running()
        else:
            rebuild()


def update_optuna_db(workspace: Workspace, imported: Path) -> None:
    """Show the workspace's recorded searches, with those just `imported` from a workspace, reports/ or mlartifacts/."""
    owner = imported.resolve().parent if imported.resolve().name == "mlartifacts" else imported
    folders = [*exported_folders(owner / "reports"), *exported_folders(owner), *manifest_folders(Workspace(owner))]
    manifests = search_manifests(workspace, folders)
    if manifests:
        with _warning_on_error(workspace):
            database = _Database(workspace)
            if not current_driver(workspace):
                database.stop_running()
            _show_recorded(database, manifests, Tracker(workspace))


def search_manifests(workspace: Workspace, others: Iterable[Path] = ()) -> list[Manifest]:
    """The searches' manifests. Of several with one name, the workspace's own counts."""
    found: dict[str, Manifest] = {}
    own, *exports = manifest_folders(workspace)
    for folder in dict.fromkeys([own, *others, *exports]):
        for file in sorted(folder.glob("*.json")):
            with suppress(UserError):  # the report says what is wrong with it
                manifest = read_stored(Manifest, file, "")
                found.setdefault(manifest.study, manifest)
    return [manifest for manifest in found.values() if manifest.kind == "search"]


def _show_recorded(database: "_Database", manifests: Iterable[Manifest], tracker: Tracker) -> None:
    for manifest in manifests:
        records = tracker.read({entry.trial_id for entry in manifest.entries})
        candidates = [each for each in recorded_candidates(manifest, records) if each.id in records]
        if candidates and not database.running(manifest.study):
            view = _View(manifest, {value_digest(each.point): each.hyperparameters(manifest) for each in candidates})
            database.replace(manifest, [view.ended(each) for each in candidates])


@contextmanager
def _warning_on_error(workspace: Workspace) -> Iterator[None]:
    try:
        with logger_level("optuna", logging.WARNING):  # it announces each new study
            yield
    except Exception as error:  # whatever Optuna, SQLAlchemy or SQLite raise
        cause = first_line(error.__cause__ or error)
        logger.warning(
            f"{workspace.optuna_db} is not up to date: {cause}. No result is lost; the next sweep renews it."
        )


class _View:
    """Makes one Optuna trial of each candidate, with all its folds and seeds.

    `filled` has, by their digests, the full hyperparameters of the points that may lie outside the space. Optuna allows
    a name just one list of choices, or one kind of range, so each distribution covers those and every system's.
    """

    def __init__(self, manifest: Manifest, filled: dict[str, Point]) -> None:
        self._manifest, self._filled, self._objective = manifest, filled, manifest.objectives[0]
        points: list[Space] = [{key: [value] for key, value in point.items()} for point in filled.values()]
        axes = defaultdict(list)
        for space in (*(manifest.branches or [manifest.space]), *points):
            for key, axis in space.items():
                axes[key].append(axis)
        self._distributions = {key: _covering(each) for key, each in axes.items()}

    def running(self, candidate: Candidate, epoch: dict[str, float]) -> FrozenTrial:
        score = epoch.get(f"dev_{self._objective}")
        curve = {} if score is None else {int(epoch["epoch"]): score}
        return self._trial(candidate, TrialState.RUNNING, None, curve, {})

    def ended(self, candidate: Candidate, *, failed: bool = False) -> FrozenTrial:
        objectives, curve = self._manifest.objectives, candidate.curve(self._objective)
        scores = [score for score in (candidate.score, candidate.second_score) if score is not None]
        outcomes = {record.result.outcome_in_words for record in candidate.records} - {"finished"}
        state, values = TrialState.FAIL, None
        if candidate.pruned:  # Optuna gives a pruned trial its last score
            state, values = TrialState.PRUNED, list(curve.values())[-1:] if len(objectives) == 1 else None
        if outcomes:
            outcome = ", ".join(sorted(outcomes))
        elif len(candidate.records) < self._manifest.trials_per_point:
            outcome = "failed" if failed else _STOPPED
        elif len(scores) < len(objectives):
            outcome = f"finished without {objectives[0 if candidate.score is None else 1]}"
        else:
            state, values, outcome = TrialState.COMPLETE, scores, "finished"
        seconds = round(sum(record.result.seconds for record in candidate.records), 3)
        return self._trial(candidate, state, values or None, curve, {"outcome": outcome, "seconds": seconds})

    def _trial(
        self,
        candidate: Candidate,
        state: TrialState,
        values: list[float] | None,
        curve: dict[int, float],
        notes: dict[str, Any],
    ) -> FrozenTrial:
        params, distributions = {}, {}
        for key, value in self._filled.get(value_digest(candidate.point), candidate.point).items():
            distribution = self._distributions[key]
            if is_number(value) or isinstance(distribution, CategoricalDistribution):  # a range has no null
                # As Optuna will read it back.
                params[key] = distribution.to_external_repr(distribution.to_internal_repr(_readable(value)))
                distributions[key] = distribution
        return create_trial(
            state=state,
            values=values,
            params=params,
            distributions=distributions,
            intermediate_values=curve,
            user_attrs={"trial_ids": candidate.trial_ids, **notes},
        )


class _Database:
    """The open file. A damaged one is moved aside first."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.optuna_db
        if self._path.exists() and self._is_damaged():
            workspace.state.mkdir(exist_ok=True)
            aside = self._path.replace(workspace.state / "optuna-damaged.db")
            logger.warning(f"{self._path} was damaged, and is made again from the records. The old file is {aside}.")
        self.is_new = not self._path.exists()
        # A URL can't hold every path, hence `creator`. Without a pool, no connection is left to close.
        options = {"creator": self._connect, "poolclass": NullPool}
        self._storage = RDBStorage("sqlite:///optuna.db", engine_kwargs=options)

    def running(self, study: str) -> dict[str, int]:
        """Optuna's ids of a study's running trials, by the id of their first trial in mpsim."""
        if study not in optuna.get_all_study_names(self._storage):
            return {}
        study_id = self._storage.get_study_id_from_name(study)
        trials = self._storage.get_all_trials(study_id, deepcopy=False, states=[TrialState.RUNNING])
        return {
            _first_id(trial): self._storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
            for trial in trials
        }

    def stop_running(self) -> None:
        """Mark as failed the trials of a sweep that has ended, or was killed."""
        for study in self._storage.get_all_studies():
            if _OURS in study.user_attrs:
                for trial_id in self.running(study.study_name).values():
                    self._storage.set_trial_user_attr(trial_id, "outcome", _STOPPED)
                    self._storage.set_trial_state_values(trial_id, TrialState.FAIL)

    def write(self, study: str, trial: FrozenTrial) -> None:
        """Add a trial, or update it if it is running."""
        trial_id = self.running(study).get(_first_id(trial))
        if trial_id is None:
            _backdate([trial] if trial.state.is_finished() else [])
            self._storage.create_new_trial(self._storage.get_study_id_from_name(study), trial)
            return
        for step, score in trial.intermediate_values.items():
            self._storage.set_trial_intermediate_value(trial_id, step, score)
        if trial.state.is_finished():
            for key, value in trial.user_attrs.items():
                self._storage.set_trial_user_attr(trial_id, key, value)
            self._storage.set_trial_state_values(trial_id, trial.state, trial.values)

    def replace(self, manifest: Manifest, trials: Sequence[FrozenTrial]) -> None:
        """Make a study hold just these trials. Optuna can't change or delete one, so the study may be made anew."""
        name, wanted, stored = manifest.study, {_content(trial): trial for trial in trials}, {}
        study = None
        if name in optuna.get_all_study_names(self._storage):
            study = optuna.load_study(study_name=name, storage=self._storage)
            if _OURS not in study.user_attrs:
                raise UserError(f"its study '{name}' is not mpsim's. Rename either")
            stored = {_content(trial): trial for trial in study.get_trials(deepcopy=False)}
        new = [trial for content, trial in wanted.items() if content not in stored]
        _backdate(new)
        if study and stored and stored.keys() <= wanted.keys() and study.metric_names == manifest.objectives:
            study.add_trials(new)
            return
        if study:
            optuna.delete_study(study_name=name, storage=self._storage)
        study = optuna.create_study(storage=self._storage, study_name=name, directions=directions(manifest.objectives))
        study.set_user_attr(_OURS, 1)
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names(manifest.objectives)
        study.add_trials(stored.get(content, trial) for content, trial in wanted.items())

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_LOCK_TIMEOUT, check_same_thread=False)
        connection.execute("PRAGMA synchronous = OFF")  # what a power cut damages is made again
        return connection

    def _is_damaged(self) -> bool:
        try:
            with closing(self._connect()) as connection:
                return bool(connection.execute("PRAGMA quick_check").fetchone()[0] != "ok")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            return True


def _first_id(trial: FrozenTrial) -> str:
    return str(trial.user_attrs.get("trial_ids", [trial.number])[0])  # one that a user added has no ids


def _backdate(trials: Sequence[FrozenTrial]) -> None:
    """Give the trials times one after another, up to now. A record tells how long a trial took, and not when."""
    moment = datetime.now()
    for trial in reversed(trials):
        trial.datetime_complete = moment
        moment -= timedelta(seconds=trial.user_attrs["seconds"])
        trial.datetime_start = moment


def _content(trial: FrozenTrial) -> str:
    """All that a trial shows but its number and its times."""
    parts = trial.params, trial.distributions, trial.intermediate_values, trial.user_attrs
    return repr((trial.state, trial.values, *(sorted(part.items()) for part in parts)))


def _covering(axes: Sequence[list[Any] | Range]) -> BaseDistribution:
    """The one distribution that holds all these choices and ranges."""
    listed = [_readable(value) for axis in axes if isinstance(axis, list) for value in axis]
    ranges = [axis for axis in axes if isinstance(axis, Range)]
    if not ranges:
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
