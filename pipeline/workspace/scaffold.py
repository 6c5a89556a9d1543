"""Make, update or run a DVC workspace, from the stages, settings and studies that ship with mpsim."""

import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.environment import NO_TELEMETRY
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.core.yaml_reader import parse_yaml, read_yaml

from .code_lock import LOCK_FILE, check_lock_format, write_lock
from .dvc_files import DVC_FILES, dump_yaml, load_yaml, runs_mpsim, shipped_stages, update_stages
from .dvc_lock import running_dvc
from .paths import Workspace

logger = logging.getLogger(__name__)

_SAMPLE = PACKAGE_ROOT / "pipeline" / "sample"
_IGNORED = (
    *("/data/needs/", "/data/raw/", "/data/prepared/", "/data/embeddings/", "/data/transformers.json"),
    *("/manifests/", "/weights/", "/.mpsim/", "/mlflow.db*", "/mlartifacts/", "/optuna.db*", "/dvc_plots/"),
)


def init_workspace(folder: Path, *, demo: bool = False) -> Workspace:
    """Make a workspace, or bring one up to date: add the files that it lacks, and keep those that it has."""
    workspace = Workspace(root := folder.resolve())
    _refuse_other_projects(root)
    check_lock_format(root)
    sample = _holds_sample(workspace) if workspace.params.exists() else demo
    if demo and not sample:
        raise UserError(f"{root} is a workspace for real corpora. Choose another folder.")
    if root != PACKAGE_ROOT or (root / LOCK_FILE).exists():  # the checkout's stages depend on its source
        write_lock(root)
    files = _sample_files() if sample else _real_files()
    for name, text in files.items():
        if not (root / name).exists():
            write_text(root / name, text)
    for name in DVC_FILES:
        update_stages(root, name)
    if root != PACKAGE_ROOT and read_yaml(root / "dvc.yaml") != parse_yaml(files["dvc.yaml"], "dvc.yaml"):
        logger.info(
            "Kept your dvc.yaml, which differs from this mpsim's. To take mpsim's, delete it and run this again."
        )
    if root != PACKAGE_ROOT:
        _ignore_outputs(root / ".gitignore")
    _start_dvc(workspace)
    return workspace


def run_demo(folder: Path) -> None:
    """Run every stage on the bundled sample. DVC and the report write to this process's streams."""
    workspace = init_workspace(folder, demo=True)
    reproduce(workspace, "sweep", stdout=sys.stderr)
    # Forced, so that a second demo shows the tables too.
    reproduce(workspace, "--force", "--single-item", "report")


def reproduce(workspace: Workspace, *arguments: str, stdout: Any = None) -> None:
    """Run `dvc repro`, which here also resumes after a DVC that was killed."""
    with running_dvc(workspace):
        _dvc(workspace, "repro", *arguments, stdout=stdout)


def _refuse_other_projects(root: Path) -> None:
    if not ((root / LOCK_FILE).exists() or runs_mpsim(root)):
        for name in ("params.yaml", "dvc.yaml", "reports"):
            if (root / name).exists():
                raise UserError(f"{root} already has its own {name}. Choose another folder.")


def _holds_sample(workspace: Workspace) -> bool:
    return flatten(read_yaml(workspace.params)).get("download.source") == "sample"


def _real_files() -> dict[str, str]:
    stages = {name: shipped_stages(name) for name in DVC_FILES}
    return {"params.yaml": _changed("params.yaml", {}), **stages, **_studies(PACKAGE_ROOT)}


def _sample_files() -> dict[str, str]:
    return {
        "params.yaml": _changed("params.yaml", read_yaml(_SAMPLE / "params.yaml")),
        "dvc.yaml": shipped_stages("dvc.yaml"),
        "sweeps/tables.yaml": _changed("sweeps/tables.yaml", {"seeds": [1]}),
        **_studies(_SAMPLE),
    }


def _studies(root: Path) -> dict[str, str]:
    return {f"sweeps/{file.name}": file.read_text("utf-8") for file in (root / "sweeps").iterdir() if file.is_file()}


def _changed(name: str, changes: dict[str, Any]) -> str:
    document = load_yaml(PACKAGE_ROOT / name)
    _lay_over(document, changes)
    return dump_yaml(document)


def _lay_over(document: dict[str, Any], changes: dict[str, Any]) -> None:
    """Merge in place, which keeps the document's comments. A null removes its key."""
    for key, value in changes.items():
        if value is None:
            del document[key]
        elif isinstance(value, dict) and key in document:
            _lay_over(document[key], value)
        else:
            document[key] = value


def _ignore_outputs(gitignore: Path) -> None:
    lines = gitignore.read_text("utf-8").splitlines() if gitignore.exists() else []
    if missing := [line for line in _IGNORED if line not in lines]:
        write_text(gitignore, "".join(f"{line}\n" for line in [*lines, *missing]))


def _start_dvc(workspace: Workspace) -> None:
    from dvc.config import Config

    root = workspace.root
    if not (root / ".dvc").exists():
        _dvc(workspace, "init", "--quiet", *([] if (root / ".git").exists() else ["--no-scm"]))
    wanted = {"analytics": False, "check_update": False}
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        wanted["no_scm"] = True  # a copy of a clone has DVC's folder without git's
    config = Config(str(root / ".dvc"))
    current = config.validate(config.load_one("repo"))["core"]
    if current.get("no_scm") and (root / ".git").exists():
        wanted["no_scm"] = False  # `git init` came after `mpsim init`
    if not wanted.items() <= current.items():
        with config.edit() as settings:
            settings["core"].update(wanted)


def _dvc(workspace: Workspace, *arguments: str, stdout: Any = None) -> None:
    # The stages call whichever `mpsim` is on the path, and this environment may not be activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    command = [sys.executable, "-P", "-m", "dvc", *arguments]
    variables = os.environ | NO_TELEMETRY | {"PATH": path}
    if subprocess.run(command, cwd=workspace.root, env=variables, stdout=stdout).returncode:
        raise UserError(f"dvc {arguments[0]} stopped in {workspace.root}; see above. The same command resumes it.")
