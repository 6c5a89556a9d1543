"""The folder OUT.tuning: a workspace that `tune` fills for itself, and the state from which it resumes."""

import json
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest, write_files, write_text
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.data.task import Task, save_splits
from mpsim.pipeline.embeddings.build import FullEmbedding
from mpsim.pipeline.embeddings.coverage import unreadable_example
from mpsim.pipeline.embeddings.settings import ENCODER, EmbeddingSettings
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.retrieving import RETRIEVERS
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.trained.auto import encoder_for
from mpsim.pipeline.trained.storage.contents import ModelContents, write_contents
from mpsim.pipeline.trained.storage.description import DESCRIPTION, REMEDY, ModelDescription
from mpsim.pipeline.trained.storage.folder import check_destination
from mpsim.pipeline.upgrade import Upgradable
from mpsim.pipeline.upgrade.tunings import STEPS
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.preparation import embed
from mpsim.pipeline.workspace.prepared import load_vectors

from .learners import GLOVE, LEARNERS, ON_OTHER_ENCODERS, Learner, own_systems
from .options import ENCODER_MODEL, Options
from .task import TuningTask

logger = logging.getLogger(__name__)

_STATE = "tuning.json"
_DEFAULT_SEED = 1


class TuningState(Upgradable):
    """The content of tuning.json, which is what the records don't tell.

    Attributes:
        inputs: A digest of the pairs, the objective, the seed and the vectors' settings.
        vectors: A digest of the content of each vector file and encoder.
        precision: That of the last command which asked for one.
        pinned: Settings that stay at the defaults with which the tuning began.
        seconds: The time that all commands have spent.
        saved: The trial id of each model that was written to OUT.
        learners: The name of each learner that any command could try.
        finished: A digest of the minutes and the learners of the last command that ran to its end.
        tested: Each test set's metrics, by its digest and the model's trial id.
    """

    steps = STEPS

    inputs: str | None = None
    seed: int = _DEFAULT_SEED
    vectors: dict[str, str] = {}
    precision: float | None = None
    pinned: dict[str, Any] = {}
    seconds: float = 0.0
    saved: list[str] = []
    learners: list[str] = []
    finished: str | None = None
    tested: dict[str, dict[str, dict[str, float]]] = {}


class TuningFolder:
    """Where a tuning keeps its trials, and the one way to write its model to OUT.

    Making one writes nothing, and refuses an OUT that this tuning may not replace.
    """

    state: TuningState

    def __init__(self, options: Options) -> None:
        self._options, self.out = options, options.out
        check_destination(self.out, overwrite=True)
        root = self.out.resolve().with_name(f"{self.out.resolve().name}.tuning")
        self.workspace, self._file = Workspace(root), root / _STATE
        if root.exists() and not self._file.exists() and (root.is_file() or any(root.iterdir())):
            raise UserError(f"{root} is in the way: `mpsim tune` keeps its trials there. Choose another --out.")
        self._read()
        check_destination(self.out, options.overwrite or self.saved is not None)

    @property
    def saved(self) -> ModelDescription | None:
        """The model in OUT, if this tuning put it there."""
        if not (self.out / DESCRIPTION).is_file():
            return None
        description = read_stored(ModelDescription, self.out / DESCRIPTION, REMEDY)
        return description if description.history.trial_id in self.state.saved else None

    @property
    def learners(self) -> list[Learner]:
        """This command's learners and those of earlier ones, whose results still count."""
        return self._named(self.state.learners)

    def _named(self, names: list[str]) -> list[Learner]:
        known = dict.fromkeys([*LEARNERS, *ON_OTHER_ENCODERS, *self._options.learners])
        return [each for each in known if each.name in names]

    def add(self, learner: Learner, task: str) -> None:
        """Fetch the encoder of one more learner, whose results count from now on."""
        name = str(learner.inputs)
        vectors = self.state.vectors | {name: _digest(load_vectors(self.workspace, task, name))}
        self.update(learners=[*self.state.learners, learner.name], vectors=vectors)

    @contextmanager
    def opened(self, tuning: TuningTask) -> Iterator[None]:
        """Lock the folder, and prepare the task and its embeddings. On other inputs, the tuning starts anew."""
        self.workspace.root.mkdir(parents=True, exist_ok=True)
        if not self._file.exists():
            self.update()
        with ExitStack() as held:
            try:
                held.enter_context(file_lock(self.workspace.root / "tuning.lock", timeout=0))
            except TimeoutError:
                raise UserError(f"Another `mpsim tune` is writing {self.out}. Wait, or choose another --out.") from None
            self._read()
            self._check_inputs(tuning)
            held.callback(self.update)
            self._prepare(tuning)
            yield

    def start_anew(self, how_tuned: str) -> None:
        """Forget the earlier commands. Without --overwrite their model stays, and `how_tuned` tells the user why."""
        if self.saved and not self._options.overwrite:
            raise UserError(
                f"{self.out} was tuned {how_tuned}. To start anew, choose another --out, or add --overwrite."
            )
        self.began = self._options.started
        self.update(saved=[], finished=None, pinned={}, precision=self._options.precision)

    def update(self, **changes: Any) -> None:
        """Write the state, with these changes and the time spent."""
        self.state = self.state.model_copy(update={"seconds": time.time() - self.began} | changes)
        write_stored(self.state, self._file)

    def save(self, contents: ModelContents, *, bundle: bool = False) -> None:
        """Write a model to OUT. A bundle of this tuning stays one."""
        earlier = self.saved
        self.update(saved=list(dict.fromkeys([*self.state.saved, contents.description.history.trial_id])))
        bundle = bundle or bool(earlier and earlier.bundled)
        write_contents(contents, self.out, bundle=bundle, overwrite=self._options.overwrite or earlier is not None)

    def _read(self) -> None:
        self.state = TuningState()
        if self._file.exists():
            self.state = read_stored(TuningState, self._file, f"Delete {self.workspace.root}.")
        # When the tuning would have begun, had its commands run without a pause.
        self.began = self._options.started - self.state.seconds

    def _check_inputs(self, tuning: TuningTask) -> None:
        task, given = tuning.task, self._options.seed
        pairs = task.digests((), parse=False, with_test=False)
        scale = [task.target.low, task.target.high, *task.target.classes]

        def digest(seed: int) -> str:
            return value_digest([task.name, pairs, scale, tuning.objective, seed, self._options.settings])

        seed = self.state.seed if given is None else given
        if digest(seed) != self.state.inputs:
            self.start_anew("on other pairs, or with other options. To go on with it, give the same ones")
            shutil.rmtree(self.workspace.prepared.parent, ignore_errors=True)
            seed = _DEFAULT_SEED if given is None else given
            self.update(inputs=digest(seed), vectors={}, learners=[])
        self.update(seed=seed, precision=self._options.precision or self.state.precision)

    def _prepare(self, tuning: TuningTask) -> None:
        """Write the workspace's task and embeddings, and note which learners can read them."""
        task, workspace, options = tuning.task, self.workspace, self._options
        declared = {"folder": ".", "train": task.source.partition(";")[0], "positive": tuning.positive, "adapt": True}
        params = {"format": 1, "tasks": {task.name: declared}, **merge(self._for_language(task), options.settings)}
        write_text(workspace.params, json.dumps(params, indent=2, ensure_ascii=False) + "\n")  # JSON is YAML
        with replacing(workspace.prepared / task.name) as scratch:
            save_splits(task, scratch)

        unnamed = sorted(set(self.state.learners) - {each.name for each in self.learners})
        if unnamed:
            self.start_anew(f"with your {unnamed[0]}. To go on with it, name that --system again")
        for system in own_systems(options.systems):
            if isinstance(system.origin, UserFile):  # the rounds' studies look for it here
                write_files(workspace.root, system.origin.sources)

        learners = self._named([*self.state.learners, *(each.name for each in options.learners)])
        if task.target.kind == "retrieval":
            learners = [each for each in learners if each.system in RETRIEVERS]
        digests = {}
        for name in dict.fromkeys(each.embeddings for each in learners if each.embeddings):
            if name == GLOVE:
                embed(workspace, GLOVE, load_params(workspace.params))
            try:
                vectors = load_vectors(workspace, task.name, name)
            except UserError as error:
                if name != ENCODER or self._needs_encoder():
                    raise
                logger.warning(f"Going on without a pretrained encoder. {error}")
                learners = [each for each in learners if each.embeddings != name]
                continue
            digests[name] = _digest(vectors)
            if self.state.vectors.get(name, digests[name]) != digests[name]:
                self.start_anew(f"before the content of its input '{name}' changed. To go on with it, restore that")
            example = unreadable_example(task.train, [vectors.table])
            if example is not None:
                learners = [each for each in learners if each.embeddings != name]
                _report_unreadable(name, example, is_fatal=set(learners).isdisjoint(options.learners))
        self.update(learners=[each.name for each in learners], vectors=self.state.vectors | digests)

    def _for_language(self, task: Task) -> dict[str, str]:
        """The setting for the encoder that `train` would choose, if that is not the usual one."""
        name, reason = encoder_for(task.train.as_text())
        reads_encoder = any(each.embeddings == ENCODER for each in (*self.learners, *self._options.learners))
        if name == ENCODER or ENCODER_MODEL in self._options.settings or not reads_encoder:
            return {}
        model = EmbeddingSettings().encoders[name].model
        logger.info(f"Chose the encoder {model}, as {reason}.")
        return {ENCODER_MODEL: model}

    def _needs_encoder(self) -> bool:
        """Whether the user asked for it, or nothing else is to be tried, or the best so far may read it."""
        options = self._options
        is_asked_for = ENCODER_MODEL in options.settings or not set(FINE_TUNED).isdisjoint(options.systems)
        is_all = all(each.embeddings == ENCODER for each in options.learners)
        return is_asked_for or is_all or any(each.embeddings == ENCODER for each in self.learners)


def _digest(vectors: FullEmbedding) -> str:
    assert vectors.source is not None  # all are pretrained
    return value_digest(vectors.source.model_dump(include={"checksum", "modules"}))


def _report_unreadable(name: str, example: str, *, is_fatal: bool) -> None:
    problem = f"The input '{name}' can't read these pairs: it lacks most words of sentences such as {example!r}"
    remedy = (
        f"For another language, --set {ENCODER_MODEL}={EmbeddingSettings().multilingual.model} "
        "with a system that reads an encoder, or name vectors of that language with --set embeddings.glove.path."
    )
    if is_fatal:
        raise UserError(f"{problem}. {remedy}")
    logger.warning(f"{problem}, so nothing is tried on it. {remedy}")
