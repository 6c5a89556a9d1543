"""Open a workspace, and first upgrade one that an earlier release made.

Each step replaces whole files in one rename, can be repeated, and does nothing to today's files. The stamp is written
last, so the command after a kill goes on where that left off.
"""

import errno
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap

from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned, merge, validate
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.task import prepared_tasks, task_file
from mpsim.pipeline.embeddings.settings import STAGES
from mpsim.pipeline.trial.weights import CHECKSUMS, write_checksums
from mpsim.pipeline.workspace import dvc_files
from mpsim.pipeline.workspace.dvc_files import dump_yaml, load_yaml, replace_items, runs_mpsim
from mpsim.pipeline.workspace.inputs import RECORD_FILE, InputRecord, Inputs, content_digest, table_inputs, task_inputs
from mpsim.pipeline.workspace.params import Params
from mpsim.pipeline.workspace.paths import Workspace

from .manifests import fold_part_manifests

logger = logging.getLogger(__name__)

_NOT_WRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM)
_ADAPT_COMMENT = "keeps the defaults that its trials were trained with; delete this to let them suit the data"
# The defaults that `mpsim init` used to write out. Today a null stands there, so that they can suit a new task.
_WRITTEN_DEFAULTS = {
    "train.epochs": 6,
    "train.batch_size": 64,
    "train.hidden_rate": 0.5,
    "train.balance_classes": False,
    "mpcnn.paired_weights": False,
    "tuned.twin_rnn.all.train.epochs": 4,
    "tuned.twin_rnn.all.train.batch_size": 128,
    "tuned.doc2vec_mlp.all.train.epochs": 10,
    "tuned.bi_encoder.all.train.epochs": 3,
    "tuned.bi_encoder.all.train.batch_size": 16,
    "tuned.cross_encoder.all.train.epochs": 3,
    "tuned.cross_encoder.all.train.batch_size": 16,
}
# The stages `download` and `embeddings` used to be groups, with these outputs.
_GROUP_OUTPUTS = {"data/raw/${item}": "download", "data/embeddings/${key}": "embeddings"}
_SINGLE_DEPENDENCIES = {
    "download": ["params.yaml", "sweeps"],
    "embeddings": [
        "params.yaml",
        "sweeps",
        *(f"${{embeddings.{stage}.path}}" for stage in STAGES),
        "${embeddings.fasttext.corpus}",
    ],
}
_PASTED_ARGUMENT = re.compile(
    r"""(mpsim (?:download|preprocess|embed|sweep)) +(['"]?)(?:\$\{(?:item|key)\}|sweeps/\$\{item\}\.yaml)\2(?!\S)"""
)
_ITEM = re.compile(r"\$\{(item|key)\b[^}]*\}")
_OBSOLETE_COMMENT = re.compile(r" *# (Which of the stages below the tasks|`also` is what a table needs) .*\n")
_OBSOLETE_REMARK = "; null: the line in a study, and the curve in `mpsim train`"


class _Stamp(Versioned):
    """Says that a workspace has had every step. To add a step after a release, raise this file's format."""


def open_workspace(folder: str | PathLike[str] = ".") -> Workspace:
    """The workspace in this folder or, for the current folder, the one that holds it. It is upgraded if need be."""
    workspace = Workspace.at(folder)
    upgrade_workspace(workspace)
    dvc_files.warn_of_stale_lock(workspace.root)
    return workspace


def upgrade_workspace(workspace: Workspace, *, trust_stamp: bool = True) -> None:
    """Bring a workspace's files to today's formats. One that can't be written to stays as it is."""
    root = workspace.root
    dvc_files.check_lock(root)
    stamp = root / ".mpsim" / "workspace.json"
    if stamp.exists():
        read_stored(_Stamp, stamp, "Delete it.")  # refuses a workspace of a later release
        # git can bring back an old mpsim.lock with the files of its day, and leaves the stamp where it is.
        if trust_stamp and not _has_old_lock(root):
            return
    traces = (stamp.parent, root / dvc_files.LOCK_FILE, workspace.raw / "spacy")
    if not (workspace.params.exists() and (any(map(Path.exists, traces)) or dvc_files.has_mpsim_stages(root))):
        return  # it is new, or another project's
    try:
        stamp.parent.mkdir(exist_ok=True)
        with file_lock(stamp.with_name("upgrade.lock")):
            for step in STEPS:
                step(workspace)
            write_stored(_Stamp(), stamp)
    except OSError as error:
        if error.errno not in _NOT_WRITABLE:
            raise
        if _has_old_lock(root):
            logger.warning(
                f"An earlier mpsim made {root}, which can't be upgraded: {error.strerror}. Reading it as is."
            )


def continue_old_stage(workspace: Workspace) -> bool:
    """Give a `dvc repro` that read dvc.yaml before the upgrade the outputs that it expects of the running stage.

    Returns whether that is one of the stages `download@NAME` and `embeddings@TABLE` that came with the stage `needs`.
    """
    stage = os.environ.get("DVC_STAGE", "").rpartition(":")[2]  # from another folder, it is ../dvc.yaml:needs
    needs = workspace.root / "data" / "needs"
    if stage == "needs":
        params = _params(workspace)
        for group, items in {"download": params.download.names, "embeddings": STAGES, "sweep": params.studies}.items():
            for item in items:
                write_text(needs / f"{group}@{item}", "upgraded\n")
    group, _, item = stage.partition("@")
    if not (item and (needs / stage).exists()):
        return False
    ((workspace.raw if group == "download" else workspace.embeddings) / item).mkdir(parents=True, exist_ok=True)
    return True


def _upgrade_params(workspace: Workspace) -> None:
    """Keep the settings of tasks that have been trained on, and let the defaults suit any task that is added."""
    trained = _old_tasks(workspace)
    if not (trained or _has_old_lock(workspace.root)):
        return
    params, document = _params(workspace), load_yaml(workspace.params)
    before = dump_yaml(document)
    for name, declared in params.tasks.items():
        if name in trained and declared.adapt is None and params.adapts(name):
            _keep_defaults(document, name)
            logger.info(f"Added `adapt: false` to the task {name} in params.yaml. It {_ADAPT_COMMENT}.")
    if {"recipe", "optimizer", "warmup", "swap"} <= set(document.get("train") or ()):  # as no user would write them
        for key, value in _WRITTEN_DEFAULTS.items():
            _replace_setting(document, key, value, None)
    _replace_setting(document, "embeddings.paragram.path", "data/raw/ppdb", "data/raw")
    if dump_yaml(document) != before:
        dvc_files.rewrite(workspace.params, dump_yaml(document).replace(_OBSOLETE_REMARK, ""))


def _old_tasks(workspace: Workspace) -> set[str]:
    """The tasks that an earlier release has prepared or swept. There are none once mpsim.lock is of today's format."""
    has_lock = (workspace.root / dvc_files.LOCK_FILE).exists()
    if not (_has_old_lock(workspace.root) if has_lock else (workspace.raw / "spacy").exists()):
        return set()
    prepared = prepared_tasks(workspace.prepared)
    tasks = {task for task in prepared if _json(workspace.prepared / task / RECORD_FILE).get("format", 1) == 1}
    if has_lock:  # a fresh clone has no data, but the reports' records
        for file in [*workspace.manifests.rglob("*.json"), *(workspace.reports / "manifests").rglob("*.json")]:
            tasks |= {entry["task"] for entry in _json(file).get("entries", ())}
    return tasks


def _keep_defaults(document: Any, task: str) -> None:
    section = (document.get("tasks") or {}).get(task, document.get(f"tasks.{task}"))
    if section is None:  # its keys are dotted
        document[f"tasks.{task}.adapt"] = False
    else:
        section.insert(0, "adapt", False, comment=None if section.fa.flow_style() else _ADAPT_COMMENT)


def _replace_setting(document: Any, dotted: str, old: object, new: object) -> None:
    *sections, key = dotted.split(".")
    for name in sections:
        document = document.get(name) or {}
    if document.get(key, new) == old:
        document[key] = new


def _record_inputs(workspace: Workspace) -> None:
    """Give prepared data that has no inputs.json one, as if it were made from today's settings and files.

    The record names no code, so DVC's stages still make the data again.
    """
    if not (_has_old_lock(workspace.root) or (workspace.raw / "spacy").exists()):
        return
    params = _params(workspace)
    for task in prepared_tasks(workspace.prepared):
        folder = workspace.prepared / task
        if task not in params.known_tasks or _json(folder / RECORD_FILE).get("format", 1) > 1:
            continue
        for table in params.embeddings.stored_tables(task):
            table_folder = workspace.table_folder(task, table)
            if table_folder.is_dir() and not _true_record(table_folder):
                _assumed_record(table_inputs(workspace, params, task, table)).write(table_folder)
        record = _true_record(folder) or _assumed_record(task_inputs(workspace, params, task))
        record.model_copy(update={"defect": _defect(workspace, params, task)}).write(folder)


def _assumed_record(inputs: Inputs) -> InputRecord:
    return inputs.record().model_copy(update={"code": "", "assumed": True})


def _true_record(folder: Path) -> InputRecord | None:
    """A folder's record, unless the first release has filled the folder again, which left the record in it."""
    record = InputRecord.read(folder)
    return record if record and record.output == content_digest(folder) else None


def _defect(workspace: Workspace, params: Params, task: str) -> str | None:
    """Earlier releases kept training pairs among a user's dev pairs, and said so in the task's `source`."""
    declared = params.known_tasks[task]
    if declared.dev is None or declared.is_benchmark:
        return None
    source = _json(task_file(workspace.prepared / task)).get("source", "")
    if re.search(r"; [\d,]+ of [\d,]+ dev (pairs|groups) ", source):
        return "some of its dev pairs are training pairs, which are now left out"
    return None


def _add_weight_checksums(workspace: Workspace) -> None:
    for folder in workspace.weights.glob("[!.]*/"):
        if not (folder / CHECKSUMS).exists():
            write_checksums(folder)


def _upgrade_dvc_files(workspace: Workspace) -> None:
    """Mend mpsim's stages, and leave the user's own stages, dependencies, options and comments as they are."""
    root = workspace.root
    for file in (root / name for name in dvc_files.DVC_FILES if (root / name).exists()):
        if not re.search(r"mpsim (needs|download|preprocess|embed|sweep)", file.read_text("utf-8", "replace")):
            continue
        document = load_yaml(file)
        before = dump_yaml(document)
        _upgrade_stages(workspace, document.get("stages") or {})
        if dump_yaml(document) == before:
            continue
        dvc_files.depend_on_running_code(document, root)
        if root != PACKAGE_ROOT and not (root / dvc_files.LOCK_FILE).exists():
            dvc_files.write_lock(root)
        dvc_files.rewrite(file, _OBSOLETE_COMMENT.sub("", dump_yaml(document)))
    if "DVC_STAGE" not in os.environ:  # a DVC that is running still depends on these files
        shutil.rmtree(root / "data" / "needs", ignore_errors=True)


def _upgrade_stages(workspace: Workspace, stages: Any) -> None:
    for name, group in list(stages.items()):
        stage = group.get("do", group) if isinstance(group, dict) else {}
        if "mpsim needs" in str(stage.get("cmd")):
            del stages[name]
        if not runs_mpsim(stage):
            continue
        dependencies = stage.get("deps") or []
        replace_items(dependencies, [path for path in dependencies if str(path).startswith("data/needs/")], [])
        for path, options in _outputs(stage):
            if path == "data/transformers.json" and isinstance(options, dict):
                options.setdefault("cache", False)

        single = next((_GROUP_OUTPUTS[path] for path, _ in _outputs(stage) if path in _GROUP_OUTPUTS), None)
        if single == "download" and _has_own_raw_data(workspace, stages):
            single = None
        if single and not _ITEM.search(_PASTED_ARGUMENT.sub("", str(stage["cmd"]))):
            stages[name] = _as_single_stage(stage, single)
        elif group.get("foreach") in ("${download.names}", "${tasks}", "${studies}"):
            _rewrite_commands(stage, lambda text: _PASTED_ARGUMENT.sub(r"\1", text))
            if _ITEM.search(str(stage["cmd"])):
                logger.warning(
                    f"The stage {name} pastes a name into the shell, which would run one such as $(...). "
                    "Take it out of `cmd` in dvc.yaml: mpsim's commands need no argument there."
                )


def _as_single_stage(stage: Any, name: str) -> Any:
    """Turn the body of a group into the single stage of this name. Whatever depends on the group's item goes."""
    _rewrite_commands(stage, lambda text: _PASTED_ARGUMENT.sub(r"\1", text))
    for key in ("deps", "params"):
        items = stage.setdefault(key, [])
        replace_items(items, [item for item in items if _ITEM.search(str(item)) or item == "download.source"], [])
    if not stage["params"]:
        del stage["params"]
    for path in reversed(_SINGLE_DEPENDENCIES[name]):
        if path not in stage["deps"]:
            stage["deps"].insert(0, path)
    for position, (path, options) in enumerate(list(_outputs(stage))):
        if path in _GROUP_OUTPUTS:
            options = options or CommentedMap()
            options["persist"] = True
            comments = stage["outs"].ca.items.pop(position, None)  # those that follow hang on the stage's last value
            if comments:
                options.ca.items["persist"] = [None, None, comments[0], None]
            stage["outs"][position] = {path.rpartition("/")[0]: options}
    return stage


def _has_own_raw_data(workspace: Workspace, stages: Any) -> bool:
    """Whether the user keeps or makes data in data/raw, which therefore can't be the output of one stage."""
    own_stages = [stage for stage in dvc_files.stages_in({"stages": stages}) if not runs_mpsim(stage)]
    if any(path.startswith("data/raw/") for stage in own_stages for path, _ in _outputs(stage)):
        return True
    return any(entry.name not in (*CORPORA, "spacy") for entry in workspace.raw.glob("[!.]*"))


def _outputs(stage: Any) -> Iterator[tuple[str, Any]]:
    """Each output's path, with its options or None."""
    for output in stage.get("outs") or ():
        yield next(iter(output.items())) if isinstance(output, dict) else (str(output), None)


def _rewrite_commands(stage: Any, change: Callable[[str], str]) -> None:
    if isinstance(stage["cmd"], list):
        for position, command in enumerate(stage["cmd"]):
            stage["cmd"][position] = change(command)
    else:
        stage["cmd"] = change(stage["cmd"])


def _renew_lock(workspace: Workspace) -> None:
    if _has_old_lock(workspace.root):
        dvc_files.write_lock(workspace.root)


def _has_old_lock(root: Path) -> bool:
    return dvc_files.read_lock(root).get("format") == 1


def _params(workspace: Workspace) -> Params:
    """params.yaml, without the check of the systems' sections, which may run the user's code."""
    return validate(Params, merge(read_yaml(workspace.params)), str(workspace.params))


def _json(file: Path) -> dict[str, Any]:
    """A stored object. A missing or damaged file is left for the code that reads it to explain."""
    with suppress(FileNotFoundError, TypeError, ValueError):
        return dict(json.loads(file.read_bytes()))
    return {}


# The first step tells an old workspace by its records of inputs and its lock, which later steps replace.
STEPS = [_upgrade_params, _record_inputs, _add_weight_checksums, fold_part_manifests, _upgrade_dvc_files, _renew_lock]
