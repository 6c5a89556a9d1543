"""The folder OUT.tuning: a workspace that `tune` makes for itself, and the state from which it goes on."""

import json
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.trained.storage.contents import ModelContents, write_contents
from mpsim.pipeline.trained.storage.description import DESCRIPTION, REMEDY, ModelDescription
from mpsim.pipeline.trained.storage.folder import check_destination
from mpsim.pipeline.workspace.paths import Workspace

_STATE = "tuning.json"


class TuningState(Versioned):
    """tuning.json: what the records don't tell.

    `inputs` is a digest of the pairs and the vectors' settings, and `seconds` the time spent on them. `vectors` has a
    digest of the content of each vector file and encoder. `saved` has the trial id of each model that was written to
    OUT, `contenders` the name of each that any command could try, and `finished` a digest of the minutes and the
    contenders of the last command that ran to its end.
    `tested` has each test set's metrics, by its digest and that id.
    """

    inputs: str | None = None
    vectors: dict[str, str] = {}
    seconds: float = 0.0
    saved: list[str] = []
    contenders: list[str] = []
    finished: str | None = None
    tested: dict[str, dict[str, dict[str, float]]] = {}


class TuningFolder:
    """Where a tuning keeps its trials, and the one way to write its model to `out`.

    Making one writes nothing, and refuses an `out` that this tuning may not replace.
    """

    def __init__(self, out: Path, *, overwrite: bool) -> None:
        self.out, self._overwrite = out, overwrite
        self._origin: float | None = None
        check_destination(out, overwrite=True)
        self.workspace = Workspace(root := out.resolve().with_name(f"{out.resolve().name}.tuning"))
        if root.exists() and not (root / _STATE).exists() and (root.is_file() or any(root.iterdir())):
            raise UserError(f"{root} is in the way: `mpsim tune` keeps its trials there. Choose another --out.")
        self.state = self._read()
        check_destination(out, overwrite or self.saved is not None)

    @property
    def saved(self) -> ModelDescription | None:
        """The model in `out`, if this tuning put it there."""
        if not (self.out / DESCRIPTION).is_file():
            return None
        description = read_stored(ModelDescription, self.out / DESCRIPTION, REMEDY)
        return description if description.history.trial_id in self.state.saved else None

    @contextmanager
    def opened(self, inputs: str, started: float) -> Iterator[None]:
        """Hold the folder for a command that `started` then. On other `inputs` than before, the tuning starts anew."""
        self.workspace.root.mkdir(parents=True, exist_ok=True)
        if not (self.workspace.root / _STATE).exists():
            self.update()
        with ExitStack() as held:
            try:
                held.enter_context(file_lock(self.workspace.root / "tuning.lock", timeout=0))
            except TimeoutError:
                raise UserError(f"Another `mpsim tune` is writing {self.out}. Wait, or choose another --out.") from None
            self.state = self._read()
            self._origin = started - self.state.seconds
            if self.state.inputs != inputs:
                self.start_anew("on other pairs, or with other options. To go on with it, give the same ones", started)
                shutil.rmtree(self.workspace.prepared.parent, ignore_errors=True)
                self.update(inputs=inputs, contenders=[])
            try:
                yield
            finally:
                self.update()

    def start_anew(self, how_tuned: str, started: float) -> None:
        """Forget the earlier commands. Without --overwrite their model stays, and `how_tuned` tells the user why."""
        if self.saved and not self._overwrite:
            raise UserError(
                f"{self.out} was tuned {how_tuned}. To start anew, choose another --out, or add --overwrite."
            )
        self._origin = started
        self.update(vectors={}, saved=[], finished=None)

    @property
    def seconds(self) -> float:
        """The time that all commands have spent, up to now."""
        return self.state.seconds if self._origin is None else time.time() - self._origin

    def update(self, **changes: Any) -> None:
        """Write the state, with these changes and the time spent."""
        self.state = self.state.model_copy(update={"seconds": self.seconds} | changes)
        write_stored(self.state, self.workspace.root / _STATE)

    def write_params(self, params: Mapping[str, Any]) -> None:
        write_text(self.workspace.params, json.dumps(params, indent=2, ensure_ascii=False) + "\n")  # JSON is YAML

    def save(self, contents: ModelContents, *, bundle: bool = False) -> None:
        """A bundle of this tuning stays one."""
        earlier = self.saved
        replaces, bundle = self._overwrite or earlier is not None, bundle or bool(earlier and earlier.bundled)
        self.update(saved=list(dict.fromkeys([*self.state.saved, contents.description.history.trial_id])))
        write_contents(contents, self.out, bundle=bundle, overwrite=replaces)

    def drop_weights(self, trials: Collection[str]) -> None:
        for trial_id in trials:
            shutil.rmtree(self.workspace.weights / trial_id, ignore_errors=True)

    def _read(self) -> TuningState:
        path = self.workspace.root / _STATE
        return read_stored(TuningState, path, f"Delete {path.parent}.") if path.exists() else TuningState()
