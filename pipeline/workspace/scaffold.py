"""`mpsim init`: make a DVC workspace from the stages, settings and studies that ship with mpsim."""

import logging
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.core.yaml_reader import parse_yaml, read_yaml

from .dvc_files import (
    DVC_FILES,
    LOCK_FILE,
    depend_on_running_code,
    dump_yaml,
    has_mpsim_stages,
    load_yaml,
    rewrite,
    shipped_stages,
    write_lock,
)
from .paths import Workspace
from .repro import run_dvc

logger = logging.getLogger(__name__)

_SAMPLE = PACKAGE_ROOT / "pipeline" / "sample"
_IGNORED_BY_GIT = (
    *("/data/raw/", "/data/prepared/", "/data/embeddings/", "/data/transformers.json"),
    *("/manifests/", "/weights/", "/.mpsim/", "/mlflow.db*", "/mlartifacts/", "/optuna.db*", "/dvc_plots/"),
)


def init_workspace(folder: Path, *, demo: bool = False) -> Workspace:
    """Make a workspace, or complete one: add the files that it lacks, and keep those that it has."""
    root = folder.resolve()
    workspace = Workspace(root)
    if not ((root / LOCK_FILE).exists() or has_mpsim_stages(root)):
        for name in ("params.yaml", "dvc.yaml", "reports"):
            if (root / name).exists():
                raise UserError(f"{root} already has its own {name}. Choose another folder.")
    sample = demo
    if workspace.params.exists():
        sample = flatten(read_yaml(workspace.params)).get("download.source") == "sample"
    if demo and not sample:
        raise UserError(f"{root} is a workspace for real corpora. Choose another folder.")

    in_checkout = root == PACKAGE_ROOT
    if not in_checkout or (root / LOCK_FILE).exists():
        write_lock(root)
    for name, text in (_sample_files() if sample else _real_files()).items():
        if not (root / name).exists():
            write_text(root / name, text)
    for file in (root / name for name in DVC_FILES if (root / name).exists()):
        document = load_yaml(file)
        before = dump_yaml(document)
        depend_on_running_code(document, root)
        if dump_yaml(document) != before:
            rewrite(file, dump_yaml(document))
    if not in_checkout:
        _ignore_outputs(root / ".gitignore")
        if read_yaml(root / "dvc.yaml") != parse_yaml(shipped_stages("dvc.yaml"), "dvc.yaml"):
            logger.info(
                "Kept your dvc.yaml, which differs from this mpsim's. To take mpsim's, delete it and run this again."
            )
    _start_dvc(workspace)
    return workspace


def _real_files() -> dict[str, str]:
    stages = {name: shipped_stages(name) for name in DVC_FILES}
    return {"params.yaml": (PACKAGE_ROOT / "params.yaml").read_text("utf-8"), **stages, **_studies(PACKAGE_ROOT)}


def _sample_files() -> dict[str, str]:
    return {
        "params.yaml": _shipped_with("params.yaml", read_yaml(_SAMPLE / "params.yaml")),
        "dvc.yaml": shipped_stages("dvc.yaml"),
        "sweeps/tables.yaml": _shipped_with("sweeps/tables.yaml", {"seeds": [1]}),
        **_studies(_SAMPLE),
    }


def _studies(root: Path) -> dict[str, str]:
    files = [*root.glob("sweeps/*"), *root.glob("sweeps/recipes/*")]
    return {file.relative_to(root).as_posix(): file.read_text("utf-8") for file in files if file.is_file()}


def _shipped_with(name: str, changes: dict[str, Any]) -> str:
    document = load_yaml(PACKAGE_ROOT / name)
    _merge_into(document, changes)
    return dump_yaml(document)


def _merge_into(document: dict[str, Any], changes: dict[str, Any]) -> None:
    """Merge in place, which keeps the document's comments. A null removes its key."""
    for key, value in changes.items():
        if value is None:
            del document[key]
        elif isinstance(value, dict) and key in document:
            _merge_into(document[key], value)
        else:
            document[key] = value


def _ignore_outputs(gitignore: Path) -> None:
    lines = gitignore.read_text("utf-8").splitlines() if gitignore.exists() else []
    missing = [line for line in _IGNORED_BY_GIT if line not in lines]
    if missing:
        write_text(gitignore, "".join(f"{line}\n" for line in [*lines, *missing]))


def _start_dvc(workspace: Workspace) -> None:
    """Make the folder a DVC repository that sends no analytics, with or without git."""
    from dvc.config import Config

    root = workspace.root
    if not (root / ".dvc").exists():
        run_dvc(workspace, "init", "--quiet", *([] if (root / ".git").exists() else ["--no-scm"]))
    config = Config(str(root / ".dvc"))
    current = config.validate(config.load_one("repo"))["core"]
    wanted = {"analytics": False, "check_update": False}
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        wanted["no_scm"] = True  # a copy of a clone has DVC's folder without git's
    if current.get("no_scm") and (root / ".git").exists():
        wanted["no_scm"] = False  # `git init` came after `mpsim init`
    if not wanted.items() <= current.items():
        with config.edit() as settings:
            settings["core"].update(wanted)
