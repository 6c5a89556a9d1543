"""What a logged model needs to run on another machine: a copy of mpsim, which no index offers, and its requirements."""

import json
import logging
import shutil
from importlib.metadata import Distribution, entry_points, requires, version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from mpsim.pipeline.core.files import PACKAGE_ROOT, package_files
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.systems.user_file import ENTRY_POINTS

from .storage.description import ModelDescription

logger = logging.getLogger(__name__)

_DATA_FILES = ("params.yaml", "optional/tasks.yaml", "pipeline/trial/vouched.json")
_FOR_SWEEPS_ONLY = {"dvc", "optuna", "ray"}


def copy_package(folder: Path) -> Path:
    """Copy mpsim's code into a folder, and return the package there."""
    for file in [*package_files(), *(PACKAGE_ROOT / name for name in _DATA_FILES)]:
        copy = folder / "mpsim" / file.relative_to(PACKAGE_ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return folder / "mpsim"


def requirements(description: ModelDescription) -> list[str]:
    """mpsim's libraries at their installed versions, and the package that offers the system, if one does."""
    extra = "transformers" if description.history.provenance.sources.keys() & ENCODERS else ""
    libraries = [
        each.name
        for each in map(Requirement, requires("mpsim") or ())
        if each.name not in _FOR_SWEEPS_ONLY and (each.marker is None or each.marker.evaluate({"extra": extra}))
    ]
    offering = entry_points(group=ENTRY_POINTS, name=description.system)
    return [*map(_pinned, libraries), *(_as_installed(each.dist) for each in offering if each.dist)]


def _pinned(name: str) -> str:
    """Without a local version, such as torch's `+cpu`, which PyPI does not have."""
    return f"{name}=={Version(version(name)).public}"


def _as_installed(installed: Distribution) -> str:
    """A requirement by which an environment built for the model gets the package from the same place."""
    if not (text := installed.read_text("direct_url.json")):
        return _pinned(installed.name)
    origin = json.loads(text)
    if origin["url"].startswith("file:"):
        logger.warning(
            f"{installed.name} was installed from {origin['url']}, which another machine may lack. "
            "To avoid that, install it from an index or a git address, and log the model again."
        )
    if control := origin.get("vcs_info"):
        return f"{installed.name} @ {control['vcs']}+{origin['url']}@{control['commit_id']}"
    return f"{installed.name} @ {origin['url']}"
