"""A workspace's dvc.yaml files, whose stages must depend on the mpsim that runs them."""

import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML

from mpsim.pipeline.core.files import value_digest, write_text
from mpsim.pipeline.core.paths import PACKAGE_ROOT, SOURCE_FOLDERS
from mpsim.pipeline.core.yaml_reader import read_yaml

from .code_lock import LOCK_FILE

logger = logging.getLogger(__name__)

DVC_FILES = ("dvc.yaml", "optional/dvc.yaml")
_STAGE_COMMAND = re.compile(r"\bmpsim (download|preprocess|embed|sweep|report)\b")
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


def update_dependencies(root: Path, name: str) -> None:
    """Make a clone's stages depend on the running mpsim, and change nothing else. The old file is kept beside it."""
    if not (file := root / name).exists():
        return
    read_yaml(file)  # for its message about a broken file
    document = load_yaml(file)
    stages = [stage for stage in _stages(document) if (file.parent / stage.get("wdir", ".")).resolve() == root]
    # Anywhere but in a clone, a folder named model/ or pipeline/ is the user's.
    if not any(_is_mpsims(stage) and _source_dependencies(stage) for stage in stages):
        return
    before, in_checkout = dump_yaml(document), root == PACKAGE_ROOT
    for stage in stages:
        source = _source_dependencies(stage)
        outdated = [path for path in source if not (root / path).exists() and "${" not in path]
        if _is_mpsims(stage) and not in_checkout:
            outdated = [p for p in source if p in outdated or p in _FORMER_SOURCE or (PACKAGE_ROOT / p).exists()]
        else:  # what is missing may be an output that is still to be made
            outdated = [path for path in outdated if path.endswith(".py")]
        if outdated:
            _replace(stage["deps"], outdated, list(SOURCE_FOLDERS) if in_checkout else [LOCK_FILE])
    if (after := dump_yaml(document)) != before:
        backup = file.with_name(f"{file.name}.{value_digest(before)[:8]}.bak")
        backup.write_bytes(file.read_bytes())
        write_text(file, after)
        logger.info(f"Updated the source files that {name} depends on. The old file is {backup.relative_to(root)}.")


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
