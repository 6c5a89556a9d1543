"""A workspace's DVC files, and mpsim.lock: a digest of the installed code, on which its stages depend.

In the checkout the stages depend on source files. Anywhere else, the lock takes their place.
"""

import hashlib
import io
import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML

from mpsim.model.files import check_format
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, SOURCE_FOLDERS, package_files, value_digest, write_text
from mpsim.pipeline.core.yaml_reader import read_yaml

logger = logging.getLogger(__name__)

DVC_FILES = ("dvc.yaml", "optional/dvc.yaml")
LOCK_FILE = "mpsim.lock"
LOCK_FORMAT = 2
_STAGE_COMMAND = re.compile(r"\bmpsim (download|preprocess|embed|sweep|report)\b")


def read_lock(root: Path) -> dict[str, Any]:
    """The content of mpsim.lock. It is empty if the file is missing or damaged."""
    try:
        return read_yaml(root / LOCK_FILE)
    except UserError:
        return {}


def check_lock(root: Path) -> None:
    """Refuse a workspace whose mpsim.lock a later release wrote."""
    version = read_lock(root).get("format")
    try:
        check_format(version if isinstance(version, int) else 1, LOCK_FORMAT)
    except ValueError as error:
        raise UserError(f"{root / LOCK_FILE}: {error}. Upgrade it.") from None


def write_lock(root: Path) -> None:
    """Make mpsim.lock describe the running mpsim."""
    check_lock(root)
    write_text(root / LOCK_FILE, f"format: {LOCK_FORMAT}\ncode: '{_installed_digest()}'\n")


def warn_of_stale_lock(root: Path) -> None:
    if (root / LOCK_FILE).exists() and read_lock(root).get("code") != _installed_digest():
        logger.warning(
            f"{LOCK_FILE} is of another version of mpsim, so `dvc repro` may skip stages that have changed. "
            f"Run `mpsim init .` in {root}."
        )


@cache
def _installed_digest() -> str:
    """A digest of the source's bytes, as DVC would take in a checkout. Parsing it would slow every command down."""
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in package_files())).hexdigest()[:16]


def shipped_stages(name: str) -> str:
    """The text of one of the checkout's DVC files, with mpsim.lock in place of source files."""
    document = load_yaml(PACKAGE_ROOT / name)
    for stage in stages_in(document):
        replace_items(stage["deps"], _source_dependencies(stage), [LOCK_FILE])
    return dump_yaml(document)


def depend_on_running_code(document: Any, root: Path) -> None:
    """Make the stages of a clone of mpsim depend on the mpsim that is running, whichever that is."""
    stages = list(stages_in(document))
    if not any(runs_mpsim(stage) and _source_dependencies(stage) for stage in stages):
        return  # anywhere but in a clone, a folder named model/ or pipeline/ is the user's
    in_checkout = root == PACKAGE_ROOT
    for stage in stages:
        source = [path for path in _source_dependencies(stage) if "${" not in path]
        if runs_mpsim(stage) and not in_checkout:
            outdated = [path for path in source if (PACKAGE_ROOT / path).exists() or not (root / path).exists()]
        else:  # any other missing file may be an output that is still to be made
            outdated = [path for path in source if path.endswith(".py") and not (root / path).exists()]
        if outdated:
            replace_items(stage["deps"], outdated, SOURCE_FOLDERS if in_checkout else [LOCK_FILE])


def stages_in(document: Any) -> Iterator[Any]:
    """The body of each stage of a dvc.yaml, or of each `foreach` group."""
    for stage in (document.get("stages") or {}).values():
        if isinstance(stage, dict):
            yield stage.get("do", stage)


def runs_mpsim(stage: Any) -> bool:
    """Whether a stage is one of mpsim's, and not one that the user has added."""
    return bool(_STAGE_COMMAND.search(str(stage.get("cmd"))))


def has_mpsim_stages(root: Path) -> bool:
    file = root / "dvc.yaml"
    return file.is_file() and bool(_STAGE_COMMAND.search(file.read_text("utf-8", "replace")))


def _source_dependencies(stage: Any) -> list[str]:
    paths = [path for path in stage.get("deps") or () if isinstance(path, str)]
    return [path for path in paths if PurePosixPath(path).as_posix().partition("/")[0] in SOURCE_FOLDERS]


def load_yaml(file: Path) -> Any:
    """Read a document that keeps its comments when it is changed and dumped."""
    read_yaml(file)  # for its message about a broken file
    yaml = YAML()
    yaml.preserve_quotes = True
    return yaml.load(file)


def dump_yaml(document: object) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 120
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump(document, text)
    return text.getvalue()


def rewrite(file: Path, text: str) -> None:
    """Replace a file that the user may have edited, and keep the old one beside it."""
    old = file.read_bytes()
    backup = file.with_name(f"{file.name}.{value_digest(old.hex())[:8]}.bak")
    backup.write_bytes(old)
    write_text(file, text)
    logger.info(f"Updated {file}. The old file is kept as {backup.name}.")


def replace_items(items: list[Any], old: list[Any], new: Iterable[Any]) -> None:
    """Edit a list of a document. The last old item is overwritten, since the comments that follow it hang on it."""
    added = [item for item in new if item not in items]
    for item in reversed(old):
        position = items.index(item)
        if not added:
            del items[position]
            continue
        items[position] = added.pop()
        while added:
            items.insert(position, added.pop())
    items.extend(added)
