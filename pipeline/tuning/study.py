"""Fill a tuning's workspace, and write the search of its contenders."""

import logging
from typing import Any

from mpsim.model.files import replacing
from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.data.task import save_splits
from mpsim.pipeline.embeddings.coverage import unreadable_example
from mpsim.pipeline.embeddings.settings import ENCODER, EmbeddingSettings
from mpsim.pipeline.sweep.study import InlineStudy
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trained.adapt import adaptations
from mpsim.pipeline.workspace.params import ALL_TASKS, Params, load_params
from mpsim.pipeline.workspace.preparation import embed
from mpsim.pipeline.workspace.prepared import load_vectors

from .contenders import FINE_TUNED, Contender, contenders_named, search_space
from .folder import TuningFolder
from .request import MOST_MINUTES, Request, has_extra
from .task import TuningTask

logger = logging.getLogger(__name__)

STUDY = "tune"


def prepare_study(tuning: TuningTask, request: Request) -> tuple[InlineStudy, list[Contender]]:
    """The search, and the contenders that this command may try.

    Those of earlier commands stay in the search, so that their points still count.
    """
    task, options, folder, workspace = tuning.task, request.options, request.folder, request.folder.workspace
    earlier = folder.state.contenders
    possible = contenders_named([*earlier, *(each.name for each in options.contenders)])
    plain = {each.system: flatten(Params().settings(find_system(each.system), task.name)) for each in possible}
    # As `mpsim train` would choose them, so that the search starts from that command's model.
    adapted = {name: {one.key: one.value for one in adaptations(task, plain[name], set())} for name in plain}
    declared = {"folder": ".", "train": request.name, "positive": request.positive}
    tuned = {name: {ALL_TASKS: merge(changes)} for name, changes in adapted.items() if changes}
    folder.write_params({"format": 1, "tasks": {task.name: declared}, "tuned": tuned, **merge(options.settings)})
    with replacing(workspace.prepared / task.name) as scratch:
        save_splits(task, scratch)
    if not has_extra():
        logger.info("With the extra mpsim[transformers], a pretrained encoder would be tried too. It often wins.")
    if any(each.reads_encoder for each in possible) and not _open_encoder(tuning, request):
        possible = [each for each in possible if not each.reads_encoder]
    if any(each.inputs == "glove" for each in possible):
        params = load_params(workspace.params)
        embed(workspace, "glove", params)
    possible = _able_to_read(possible, tuning, request)
    folder.update(contenders=[each.name for each in possible])
    defaults = {each.system: plain[each.system] | adapted[each.system] for each in possible}
    keys: dict[str, Any] = {
        "description": f"`mpsim tune` on {request.name}",
        "tasks": [task.name],
        "seeds": [],
        "search": search_space(possible, defaults, ranking=kind_of(task.target).grouped),
        "start": [point for each in possible for point in each.starts(defaults[each.system])],
        "objective": tuning.objective,
        "folds": tuning.folds,
        "tuning_seed": options.seed,
        "budget": {"minutes": MOST_MINUTES},  # the steering keeps the time, and no earlier point may drop out
    }
    return InlineStudy(STUDY, keys, workspace.root), [each for each in options.contenders if each in possible]


def vector_digests(tuning: TuningTask, folder: TuningFolder) -> dict[str, str]:
    """A digest of the content of each vector file and encoder that the tuning's contenders read."""
    digests = {}
    for name in _tables(contenders_named(folder.state.contenders)):
        source = load_vectors(folder.workspace, tuning.task.name, name).source
        assert source is not None  # both are pretrained
        digests[name] = value_digest(source.model_dump(include={"checksum", "modules"}))
    return digests


def _able_to_read(contenders: list[Contender], tuning: TuningTask, request: Request) -> list[Contender]:
    task, workspace = tuning.task, request.folder.workspace
    for name in _tables(contenders):
        example = unreadable_example(task.train, [load_vectors(workspace, task.name, name).table])
        if example is None:
            continue
        contenders = [each for each in contenders if each.table != name]
        problem = f"The input '{name}' can't read these pairs: it lacks most words of sentences such as {example!r}"
        remedy = (
            f"For another language, --set embeddings.encoder.model={EmbeddingSettings().multilingual.model} "
            "with a system that reads an encoder, or name vectors of that language with --set embeddings.glove.path."
        )
        if not any(each in contenders for each in request.options.contenders):
            raise UserError(f"{problem}. {remedy}")
        logger.warning(f"{problem}, so nothing is tried on it. {remedy}")
    return contenders


def _tables(contenders: list[Contender]) -> list[str]:
    return list(dict.fromkeys(each.table for each in contenders if each.table))


def _open_encoder(tuning: TuningTask, request: Request) -> bool:
    """Offline, the default encoder is done without, unless the user asked for it or the best so far may need it."""
    options, folder = request.options, request.folder
    try:
        load_vectors(folder.workspace, tuning.task.name, ENCODER)
    except UserError as error:
        is_asked_for = "embeddings.encoder.model" in options.settings or set(FINE_TUNED) & set(options.systems)
        if is_asked_for or any(each.reads_encoder for each in contenders_named(folder.state.contenders)):
            raise
        logger.warning(f"Going on without a pretrained encoder. {error}")
        return False
    return True
