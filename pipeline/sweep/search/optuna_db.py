"""The workspace's optuna.db: a study for each search, for `optuna.load_study` and optuna-dashboard.

It is a view of the records. No search reads it, and no trouble with it stops a sweep.
"""

import logging
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

import optuna
from optuna.exceptions import ExperimentalWarning
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.workspace.paths import Workspace

from ..lock import current_driver
from ..manifest_files import exported_folders, manifest_folders
from .optuna_trials import STOPPED, OptunaTrials, tried_points
from .sampler import directions

logger = logging.getLogger(__name__)

_OURS = "mpsim_view"  # the attribute that marks a study as one of ours, with the version of its layout
_LOCKED_SECONDS = 2.0


def update_optuna_db(workspace: Workspace, imported: Path) -> None:
    """Show the workspace's recorded searches, with those just `imported` from a workspace, reports/ or mlartifacts/."""
    owner = imported.resolve().parent if imported.resolve().name == "mlartifacts" else imported
    folders = [*exported_folders(owner / "reports"), *exported_folders(owner), *manifest_folders(Workspace(owner))]
    with harmless(workspace), closing(Database(workspace)) as database:
        manifests = search_manifests(workspace, folders)
        if workspace.optuna_db.exists() and not current_driver(workspace):
            database.stop_running()
        database.show_recorded(manifests)


@contextmanager
def harmless(workspace: Workspace) -> Iterator[None]:
    """Turn any trouble with the file into a warning."""
    try:
        with logger_level("optuna", logging.WARNING):  # it announces each new study
            yield
    except Exception as error:  # whatever Optuna, SQLAlchemy or SQLite raise
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        logger.warning(
            f"{workspace.optuna_db} is not up to date: {cause}. No result is lost; the next sweep renews it."
        )


def search_manifests(workspace: Workspace, others: Iterable[Path] = ()) -> list[Manifest]:
    """The searches' manifests. Of several with one name, the workspace's own counts."""
    found: dict[str, Manifest] = {}
    wholes, parts, *exports = manifest_folders(workspace)
    for folder in dict.fromkeys([wholes, parts, *others, *exports]):
        for file in sorted(folder.glob("*.json")):
            with suppress(UserError):  # the report says what is wrong with it
                manifest = read_stored(Manifest, file, "")
                found.setdefault(manifest.study, manifest)
    return [manifest for manifest in found.values() if manifest.kind == "search"]


class Database:
    """The file, which is opened at its first use. A damaged one is then moved aside."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._path = workspace, workspace.optuna_db
        self.is_new = False

    @cached_property
    def storage(self) -> RDBStorage:
        if self._path.exists() and self._is_damaged():
            self._workspace.state.mkdir(exist_ok=True)
            aside = self._path.replace(self._workspace.state / "optuna-damaged.db")
            logger.warning(f"{self._path} was damaged, and is made again from the records. The old file is {aside}.")
        self.is_new = not self._path.exists()
        # Through `creator`, since a URL can't hold every path.
        return RDBStorage("sqlite:///optuna.db", engine_kwargs={"creator": self._connect})

    def close(self) -> None:
        if "storage" in vars(self):
            self.storage.remove_session()
            self.storage.engine.dispose()

    def stop_running(self) -> None:
        """Mark as failed the trials of a sweep that has ended, or was killed."""
        for study in self.storage.get_all_studies():
            if _OURS in study.user_attrs:
                for trial_id in self._running(study.study_name):
                    self.storage.set_trial_user_attr(trial_id, "outcome", STOPPED)
                    self.storage.set_trial_state_values(trial_id, TrialState.FAIL)

    def show_recorded(self, manifests: Iterable[Manifest]) -> None:
        for manifest in manifests:
            records = Tracker(self._workspace).read({entry.trial_id for entry in manifest.entries})
            if (points := tried_points(manifest, records)) and not self._running(manifest.study):
                trials = OptunaTrials(manifest, [point.values for point in points])
                self.show(manifest, [trials.ended(point, records) for point in points])

    def show(self, manifest: Manifest, trials: Sequence[FrozenTrial]) -> None:
        """Make a study hold just these trials. Optuna can't change or delete one, so the study may be made anew."""
        wanted = {_content(trial): trial for trial in trials}
        study, had = self._find(manifest.study), {}
        if study:
            if _OURS not in study.user_attrs:
                raise UserError(f"its study '{manifest.study}' is not mpsim's. Rename either")
            had = {_content(trial): trial for trial in study.get_trials(deepcopy=False)}
            if had.keys() - wanted.keys() or not had or study.metric_names != manifest.objectives:
                optuna.delete_study(study_name=manifest.study, storage=self.storage)
                study = None
        new = [trial for content, trial in wanted.items() if content not in had]
        ended = datetime.now()
        for trial in reversed(new):  # records tell how long a trial took, and not when
            trial.datetime_complete = ended
            trial.datetime_start = ended = ended - timedelta(seconds=trial.user_attrs["seconds"])
        if study:
            study.add_trials(new)
        else:
            self._create(manifest).add_trials(had.get(content, trial) for content, trial in wanted.items())

    def _create(self, manifest: Manifest) -> optuna.Study:
        ways = directions(manifest.objectives)
        study = optuna.create_study(storage=self.storage, study_name=manifest.study, directions=ways)
        study.set_user_attr(_OURS, 1)
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names(manifest.objectives)
        return study

    def _find(self, name: str) -> optuna.Study | None:
        known = name in optuna.get_all_study_names(self.storage)
        return optuna.load_study(study_name=name, storage=self.storage) if known else None

    def _running(self, name: str) -> list[int]:
        if name not in optuna.get_all_study_names(self.storage):
            return []
        study_id = self.storage.get_study_id_from_name(name)
        running = self.storage.get_all_trials(study_id, deepcopy=False, states=[TrialState.RUNNING])
        return [self.storage.get_trial_id_from_study_id_trial_number(study_id, trial.number) for trial in running]

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_LOCKED_SECONDS, check_same_thread=False)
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


def _content(trial: FrozenTrial) -> str:
    """All that a trial shows but its number and its times."""
    parts = trial.params, trial.distributions, trial.intermediate_values, trial.user_attrs
    return repr((trial.state, trial.values, *(sorted(part.items()) for part in parts)))
