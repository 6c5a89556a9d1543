"""Make a DVC workspace outside the checkout, from the stages, settings and studies that ship with mpsim."""

import io
import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.core.source_digest import package_digest
from mpsim.pipeline.core.validation import read_yaml

from .paths import Workspace

logger = logging.getLogger(__name__)

CODE_DIGEST = "mpsim.lock"
_SOURCE_FOLDERS = ("model", "pipeline")
_SAMPLE = PACKAGE_ROOT / "pipeline" / "sample"
_IGNORED = (
    *("/data/raw/", "/data/prepared/", "/data/embeddings/", "/data/transformers.json", "/manifests/", "/weights/"),
    *("/.mpsim/", "/mlflow.db*", "/mlartifacts/", "/dvc_plots/"),
)


def create_workspace(folder: Path, *, sample: bool = False) -> Workspace:
    """Write the files that `folder` lacks, keep those that it has, and note the installed code's digest."""
    workspace = Workspace(folder.resolve())
    _refuse_other_projects(workspace, sample)
    files = _sample_files() if sample else _real_files()
    write_text(workspace.root / CODE_DIGEST, f"format: 1\ncode: '{package_digest()}'\n")
    for name, text in files.items():
        if not (workspace.root / name).exists():
            write_text(workspace.root / name, text)
    if (workspace.root / "dvc.yaml").read_text("utf-8") != files["dvc.yaml"]:
        logger.info(
            "Kept your dvc.yaml, which differs from this mpsim's. To take mpsim's, delete it and run this again."
        )
    if not sample:
        _ignore_outputs(workspace.root / ".gitignore")
    _start_dvc(workspace)
    return workspace


def run_demo(folder: Path) -> None:
    workspace = create_workspace(folder, sample=True)
    _dvc(workspace, "repro", "sweep", stdout=sys.stderr)
    # Forced, so that a second demo shows the tables too.
    _dvc(workspace, "repro", "--force", "--single-item", "report")
    logger.info(
        f"\nThat was the whole pipeline, on a small sample. Next:\n"
        f"  the tables and figures   {folder / 'reports' / 'index.html'}\n"
        f"  every trial, in MLflow   cd {folder} && mpsim ui\n"
        f"  the real corpora         make reproduce   (outside the checkout: mpsim init DIR)\n"
        f"  your own pairs           mpsim train pairs.csv --out my-model"
    )


def _refuse_other_projects(workspace: Workspace, sample: bool) -> None:
    if not (workspace.root / CODE_DIGEST).exists():
        for name in ("params.yaml", "dvc.yaml", "reports"):
            if (workspace.root / name).exists():
                raise UserError(f"{workspace.root} already has its own {name}. Choose another folder.")
    elif workspace.params.exists():
        holds_sample = read_yaml(workspace.params).get("download", {}).get("source") == "sample"
        if holds_sample != sample:
            kind = "the demo's workspace" if holds_sample else "a workspace for real corpora"
            raise UserError(f"{workspace.root} is {kind}. Choose another folder.")


def _real_files() -> dict[str, str]:
    stages = {name: _stages(name) for name in ("dvc.yaml", "optional/dvc.yaml")}
    return {"params.yaml": _changed("params.yaml", {}), **stages, **_studies(PACKAGE_ROOT)}


def _sample_files() -> dict[str, str]:
    return {
        "params.yaml": _changed("params.yaml", read_yaml(_SAMPLE / "params.yaml")),
        "dvc.yaml": _stages("dvc.yaml"),
        "sweeps/tables.yaml": _changed("sweeps/tables.yaml", {"seeds": [1]}),
        **_studies(_SAMPLE),
    }


def _studies(root: Path) -> dict[str, str]:
    return {f"sweeps/{file.name}": file.read_text("utf-8") for file in (root / "sweeps").iterdir() if file.is_file()}


def _changed(name: str, changes: dict[str, Any]) -> str:
    document = YAML().load(PACKAGE_ROOT / name)
    _lay_over(document, changes)
    return _dump(document)


def _lay_over(document: dict[str, Any], changes: dict[str, Any]) -> None:
    """Merge in place, which keeps the document's comments. A null removes its key."""
    for key, value in changes.items():
        if value is None:
            del document[key]
        elif isinstance(value, dict) and key in document:
            _lay_over(document[key], value)
        else:
            document[key] = value


def _stages(name: str) -> str:
    """A file of the checkout's stages, depending on the installed code's digest in place of source files."""
    document = YAML().load(PACKAGE_ROOT / name)
    for stage in document["stages"].values():
        body = stage.get("do", stage)
        body["deps"] = [*(dep for dep in body["deps"] if Path(dep).parts[0] not in _SOURCE_FOLDERS), CODE_DIGEST]
    return _dump(document)


def _dump(document: object) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 120
    yaml.indent(sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue()


def _ignore_outputs(gitignore: Path) -> None:
    lines = gitignore.read_text("utf-8").splitlines() if gitignore.exists() else []
    write_text(gitignore, "".join(f"{line}\n" for line in [*lines, *(line for line in _IGNORED if line not in lines)]))


def _start_dvc(workspace: Workspace) -> None:
    if not (workspace.root / ".dvc").exists():
        _dvc(workspace, "init", "--quiet", *([] if (workspace.root / ".git").exists() else ["--no-scm"]))

    from dvc.config import Config

    with Config(str(workspace.root / ".dvc")).edit() as config:
        config["core"].update(analytics=False, check_update=False)


def _dvc(workspace: Workspace, *arguments: str, stdout: Any = None) -> None:
    # The stages call whichever `mpsim` is on the path, and this environment may not be activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    command = [sys.executable, "-P", "-m", "dvc", *arguments]
    if subprocess.run(command, cwd=workspace.root, env=os.environ | {"PATH": path}, stdout=stdout).returncode:
        raise UserError(f"dvc {arguments[0]} stopped in {workspace.root}; see above. The same command resumes it.")
