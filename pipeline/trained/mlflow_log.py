"""`mpsim log`: put a saved model in MLflow, from where `mlflow models serve` serves it."""

import json
import logging
import shlex
import shutil
import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import Distribution, entry_points, requires, version
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, package_files
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.systems.user_errors import ENTRY_POINTS
from mpsim.pipeline.tracking import client as experiments
from mpsim.pipeline.tracking.client import Location, check_database, connect, uploading, without_passwords
from mpsim.pipeline.workspace.paths import Workspace

from .model import LABEL, probability_columns
from .storage.description import ModelDescription
from .storage.folder import read_description

logger = logging.getLogger(__name__)

COLUMNS, TEXT = ["a", "b"], "text"  # the fields of a pair to score, and of a text to encode
OUTPUT = "output"  # the parameter that asks for vectors
_EXPERIMENT = "mpsim-models"
_UPLOAD_SECONDS = 3600  # a server may pass gigabytes on to its own storage before it answers
_LOADER = "mpsim.pipeline.saved.mlflow_model"
_DATA_FILES = ("params.yaml", "optional/tasks.yaml", "pipeline/trial/vouched.json")
_FOR_SWEEPS_ONLY = {"dvc", "optuna", "ray"}
_NOT_FOR_ONNX = {"gensim", "numba", "sentence-transformers", "spacy", "torch", "transformers"}


def log_model(folder: Path, register: str | None, *, trust_code: bool) -> str:
    """Log a saved model, and return its URI. Outside a workspace, the default store is in the current folder."""
    description = read_description(folder, trust_code)
    location = Location.of(_workspace_or_here())
    check_database(location)
    with connect(location) as client, redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        uri = _log(folder.resolve(), description, client, location, register)
    serve = f"mlflow models serve -m {shlex.quote(uri)} --env-manager local"
    logger.info(f"Logged. To serve it:\n  MLFLOW_TRACKING_URI={shlex.quote(without_passwords(location.uri))} {serve}")
    return uri


def _log(folder: Path, description: ModelDescription, client: Any, location: Location, register: str | None) -> str:
    import mlflow

    mlflow.set_tracking_uri(location.uri)
    mlflow.set_registry_uri(location.uri)
    names = [
        _EXPERIMENT if prefix == experiments.DEFAULT_PREFIX else prefix + _EXPERIMENT
        for prefix in experiments.prefixes(location)
    ]
    files = None if location.is_server else (location.artifacts / "models").as_uri()
    run = experiments.create_run(client, names, files, folder.name)
    mlflow.set_experiment(experiment_id=run.info.experiment_id)
    with mlflow.start_run(run.info.run_id), uploading(_UPLOAD_SECONDS), tempfile.TemporaryDirectory() as scratch:
        logged = mlflow.pyfunc.log_model(
            name=safe_name(description.system.replace(".", "_")),
            loader_module=_LOADER,
            data_path=str(folder),
            signature=_signature(description.target.classes, description.sides),
            code_paths=[str(_copy_package(Path(scratch)))],
            pip_requirements=_requirements(description),
            params=flatten(description.settings),
            tags={"exported_trial": description.history.trial_id},
            registered_model_name=register,
        )
        metrics = {key.replace(".", "_"): value for key, value in flatten(description.history.metrics).items()}
        mlflow.log_metrics(metrics, model_id=logged.model_id)
    return f"models:/{register}/{logged.registered_model_version}" if register else str(logged.model_uri)


def _signature(classes: Sequence[str], sides: Sequence[str] | None = None) -> Any:
    """The sentences come as `a` and `b`, under the names of the training's columns, or as `text`: none is required."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    named = Schema([ColSpec("string", LABEL), *(ColSpec("double", name) for name in probability_columns(classes))])
    outputs = named if classes else Schema([ColSpec("double")])
    names = dict.fromkeys([*COLUMNS, *(sides or ()), TEXT])
    inputs = Schema([ColSpec("string", name, required=False) for name in names])
    return ModelSignature(inputs, outputs, ParamSchema([ParamSpec(OUTPUT, "string", "scores")]))


def _workspace_or_here() -> Workspace:
    try:
        return Workspace.at()
    except UserError:
        return Workspace(Path.cwd())


def _copy_package(folder: Path) -> Path:
    """Copy mpsim's code into a folder, and return the package there."""
    for file in [*package_files(), *(PACKAGE_ROOT / name for name in _DATA_FILES)]:
        copy = folder / "mpsim" / file.relative_to(PACKAGE_ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return folder / "mpsim"


def _requirements(description: ModelDescription) -> list[str]:
    """mpsim's libraries at their installed versions, and the package that offers the system, if one does."""
    required = (each.name for each in map(Requirement, requires("mpsim") or ()) if each.marker is None)
    libraries = [name for name in required if name not in _FOR_SWEEPS_ONLY]
    if description.onnx:
        libraries = [*(name for name in libraries if name not in _NOT_FOR_ONNX), "onnxruntime"]
    offering = entry_points(group=ENTRY_POINTS, name=description.system)
    return [*map(_pinned, libraries), *(_as_installed(each.dist) for each in offering if each.dist)]


def _pinned(name: str) -> str:
    """Without a local version, such as torch's `+cpu`, which PyPI does not have."""
    return f"{name}=={Version(version(name)).public}"


def _as_installed(installed: Distribution) -> str:
    """A requirement by which an environment built for the model gets the package from the same place."""
    text = installed.read_text("direct_url.json")
    if not text:
        return _pinned(installed.name)
    origin = json.loads(text)
    if origin["url"].startswith("file:"):
        logger.warning(
            f"{installed.name} was installed from {origin['url']}, which another machine may lack. "
            "To avoid that, install it from an index or a git address, and log the model again."
        )
    control = origin.get("vcs_info")
    address = f"{control['vcs']}+{origin['url']}@{control['commit_id']}" if control else origin["url"]
    return f"{installed.name} @ {address}"
