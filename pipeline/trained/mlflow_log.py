"""`mpsim log`: put a saved model in MLflow, from where `mlflow models serve` serves it."""

import json
import logging
import shlex
import sys
import warnings
from contextlib import redirect_stdout
from importlib.metadata import Distribution, distribution, entry_points
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.systems.registry import ENTRY_POINTS
from mpsim.pipeline.tracking.client import check_database, connect
from mpsim.pipeline.tracking.location import Location, without_passwords
from mpsim.pipeline.workspace.paths import Workspace

from .storage.description import ModelDescription
from .storage.folder import check_trust, read_checked
from .storage.seal import check_values

logger = logging.getLogger(__name__)

COLUMNS = ["a", "b"]
_EXPERIMENT = "mpsim-models"
_LOADER = "mpsim.pipeline.saved.mlflow_model"


def log_model(folder: Path, register: str | None, *, trust_code: bool) -> str:
    """Returns the model's URI. Outside a workspace, the default store is in the current folder, as MLflow's is."""
    check_trust(folder, description := read_checked(folder), trust_code)
    check_values(folder, description)
    check_database(location := Location.of(_workspace_or_here()))
    with connect(location) as client, redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        uri = _log(folder.resolve(), description, client, location, register)
    serve = f"mlflow models serve -m {shlex.quote(uri)} --env-manager local"
    logger.info(f"Logged. To serve it:\n  MLFLOW_TRACKING_URI={shlex.quote(without_passwords(location.uri))} {serve}")
    return uri


def _log(folder: Path, description: ModelDescription, client: Any, location: Location, register: str | None) -> str:
    import mlflow
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    mlflow.set_tracking_uri(location.uri)
    mlflow.set_registry_uri(location.uri)
    if client.get_experiment_by_name(_EXPERIMENT) is None:
        client.create_experiment(_EXPERIMENT, None if location.is_server else (location.artifacts / "models").as_uri())
    experiment = mlflow.set_experiment(_EXPERIMENT)
    with mlflow.start_run(experiment_id=experiment.experiment_id, run_name=folder.name):
        logged = mlflow.pyfunc.log_model(
            name=safe_name(description.system.replace(".", "_")),
            loader_module=_LOADER,
            data_path=str(folder),
            signature=ModelSignature(
                Schema([ColSpec("string", name) for name in COLUMNS]), Schema([ColSpec("double")])
            ),
            pip_requirements=_requirements(description),
            params=flatten(description.settings),
            tags={"exported_trial": description.history.trial_id},
            registered_model_name=register,
        )
        metrics = {key.replace(".", "_"): value for key, value in flatten(description.history.metrics).items()}
        mlflow.log_metrics(metrics, model_id=logged.model_id)
    return f"models:/{register}/{logged.registered_model_version}" if register else str(logged.model_uri)


def _workspace_or_here() -> Workspace:
    try:
        return Workspace.find()
    except UserError:
        return Workspace(Path.cwd())


def _requirements(description: ModelDescription) -> list[str]:
    """mpsim, and the package that offers the system, if one does."""
    extra = "[transformers]" if ENCODER in description.history.provenance.sources else ""
    offering = entry_points(group=ENTRY_POINTS, name=description.system)
    return [_as_installed(distribution("mpsim"), extra), *(_as_installed(each.dist) for each in offering if each.dist)]


def _as_installed(installed: Distribution, extra: str = "") -> str:
    """A requirement by which an environment built for the model gets the package from the same place."""
    name = installed.name + extra
    if not (text := installed.read_text("direct_url.json")):
        return f"{name}=={installed.version}"
    origin = json.loads(text)
    if control := origin.get("vcs_info"):
        return f"{name} @ {control['vcs']}+{origin['url']}@{control['commit_id']}"
    return f"{name} @ {origin['url']}"
