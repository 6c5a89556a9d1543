"""A workspace's dvc.yaml files, whose stages must suit the mpsim that runs them."""

import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML

from mpsim.pipeline.core.files import PACKAGE_ROOT, SOURCE_FOLDERS, value_digest, write_text
from mpsim.pipeline.core.yaml_reader import read_yaml

from .code_lock import LOCK_FILE

logger = logging.getLogger(__name__)

DVC_FILES = ("dvc.yaml", "optional/dvc.yaml")
_STAGE_COMMAND = re.compile(r"\bmpsim (needs|download|preprocess|embed|sweep|report)\b")
# By a stage's `foreach`, the argument that earlier releases had DVC paste into the shell. A user may have quoted it.
_PASTED_ARGUMENTS = {
    "${download.names}": re.compile(r"""(?<=mpsim download) +(['"]?)\$\{item\}\1(?!\S)"""),
    "${tasks}": re.compile(r"""(?<=mpsim preprocess) +(['"]?)\$\{key\}\1(?!\S)"""),
    "${studies}": re.compile(r"""(?<=mpsim sweep) +(['"]?)sweeps/\$\{item\}\.yaml\1(?!\S)"""),
}
# The groups whose stages may go unused, and what names a stage of each.
_SKIPPABLE = {"download": "${item}", "embeddings": "${key}", "sweep": "${item}"}
# Source that the stages of earlier releases named. An old clone still has it, but the running mpsim may not.
_FORMER_SOURCE = {
    "model/target.py",
    "pipeline/trial/task.py",
    "pipeline/embeddings/encoder.py",
    "pipeline/embeddings/table.py",
}


def shipped_stages(name: str) -> str:
    """One of the checkout's DVC files, depending on mpsim.lock in place of source files."""
    document = load_yaml(PACKAGE_ROOT / name)
    for stage in _stages(document):
        _replace(stage["deps"], _source_dependencies(stage), [LOCK_FILE])
    return dump_yaml(document)


def runs_mpsim(root: Path) -> bool:
    """Whether the folder's dvc.yaml has any of mpsim's stages."""
    file = root / "dvc.yaml"
    return file.is_file() and bool(_STAGE_COMMAND.search(file.read_text("utf-8", "replace")))


def own_dependencies(root: Path) -> list[str]:
    """The paths that the user's own stages depend on."""
    stages = _stages(read_yaml(root / "dvc.yaml"))
    return [str(path) for stage in stages if not _is_mpsims(stage) for path in stage.get("deps") or ()]


def sweep_dependencies(root: Path) -> list[str]:
    """The paths that the stages which run studies depend on."""
    stages = [stage for stage in _stages(read_yaml(root / "dvc.yaml")) if "mpsim sweep" in str(stage.get("cmd"))]
    return [str(path) for stage in stages for path in stage.get("deps") or ()]


def update_stages(root: Path, name: str) -> None:
    """Mend what earlier releases wrote in mpsim's stages, and change nothing else. The old file is kept beside it."""
    if not (file := root / name).exists():
        return
    read_yaml(file)  # for its message about a broken file
    document = load_yaml(file)
    before = dump_yaml(document)
    _update_dependencies(
        root, [stage for stage in _stages(document) if (file.parent / stage.get("wdir", ".")).resolve() == root]
    )
    _drop_pasted_arguments(document, name)
    _add_needs(document, root)
    _add_output_option(document, "data/embeddings/${key}", "persist", True)
    _add_output_option(document, "data/transformers.json", "cache", False)
    if (after := dump_yaml(document)) != before:
        backup = file.with_name(f"{file.name}.{value_digest(before)[:8]}.bak")
        backup.write_bytes(file.read_bytes())
        write_text(file, after)
        logger.info(f"Updated mpsim's stages in {name}. The old file is {backup.relative_to(root)}.")


def _update_dependencies(root: Path, stages: list[Any]) -> None:
    """Make a clone's stages depend on the running mpsim."""
    # Anywhere but in a clone, a folder named model/ or pipeline/ is the user's.
    if not any(_is_mpsims(stage) and _source_dependencies(stage) for stage in stages):
        return
    in_checkout = root == PACKAGE_ROOT
    for stage in stages:
        source = _source_dependencies(stage)
        outdated = [path for path in source if not (root / path).exists() and "${" not in path]
        if _is_mpsims(stage) and not in_checkout:
            outdated = [p for p in source if p in outdated or p in _FORMER_SOURCE or (PACKAGE_ROOT / p).exists()]
        else:  # what is missing may be an output that is still to be made
            outdated = [path for path in outdated if path.endswith(".py")]
        if outdated:
            _replace(stage["deps"], outdated, list(SOURCE_FOLDERS) if in_checkout else [LOCK_FILE])


def _drop_pasted_arguments(document: Any, file: str) -> None:
    for name, group in (document.get("stages") or {}).items():
        argument = _PASTED_ARGUMENTS.get(str(group.get("foreach"))) if isinstance(group, dict) else None
        if not (argument and _is_mpsims(stage := group.get("do", {}))):
            continue
        if isinstance(commands := stage["cmd"], list):
            commands[:] = [argument.sub("", command) for command in commands]
        else:
            stage["cmd"] = argument.sub("", commands)
        if pasted := re.search(r"\$\{(item|key)\}", str(stage["cmd"])):
            logger.warning(
                f"{file}: the stage {name} pastes {pasted[0]} into the shell, which would run a name such as $(...). "
                "Take it out of `cmd`: mpsim's commands need no argument there."
            )


def _add_needs(document: Any, root: Path) -> None:
    stages: Any = document.get("stages") or {}
    groups = {name: stages[name].get("do", {}) for name in _SKIPPABLE if isinstance(stages.get(name), dict)}
    groups = {name: stage for name, stage in groups.items() if _is_mpsims(stage)}
    if "needs" in stages or not groups:
        return
    code = SOURCE_FOLDERS if root == PACKAGE_ROOT else [LOCK_FILE]
    stages.insert(0, "needs", {"cmd": "mpsim needs", "deps": ["params.yaml", "sweeps", *code], "outs": ["data/needs"]})
    for name, stage in groups.items():
        stage.setdefault("deps", []).insert(0, f"data/needs/{name}@{_SKIPPABLE[name]}")


def _add_output_option(document: Any, path: str, option: str, value: bool) -> None:
    for outputs in (stage.get("outs") or [] for stage in _stages(document) if _is_mpsims(stage)):
        for index, output in enumerate(outputs):
            if output == path:
                outputs[index] = {path: {option: value}}
            elif isinstance(output, dict) and isinstance(output.get(path), dict):
                output[path].setdefault(option, value)


def load_yaml(file: Path) -> Any:
    """A document that keeps its comments when it is changed and dumped."""
    yaml = YAML()
    yaml.preserve_quotes = True
    return yaml.load(file)


def dump_yaml(document: object) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 120
    yaml.indent(sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue()


def _stages(document: Any) -> Iterator[Any]:
    for stage in (document.get("stages") or {}).values():
        if isinstance(stage, dict):
            yield stage.get("do", stage)


def _is_mpsims(stage: Any) -> bool:
    return bool(_STAGE_COMMAND.search(str(stage.get("cmd"))))


def _source_dependencies(stage: Any) -> list[str]:
    paths = (path for path in stage.get("deps") or () if isinstance(path, str))
    return [path for path in paths if PurePosixPath(path).as_posix().partition("/")[0] in SOURCE_FOLDERS]


def _replace(dependencies: list[str], old: list[str], new: list[str]) -> None:
    """Edit the list in place. The last old entry is overwritten, since the comments that follow hang on it."""
    new = [path for path in new if path not in dependencies]
    for path in reversed(old):
        if new:
            dependencies[dependencies.index(path)] = new.pop()
        else:
            dependencies.remove(path)
    dependencies.extend(new)
