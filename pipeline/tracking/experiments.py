"""The MLflow experiments that new runs go to. Reading needs none of this: runs are known by their tags."""

import getpass
import itertools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import safe_name

from .client import PREFIX_VARIABLE, unless_forbidden
from .location import Location

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

DEFAULT_PREFIX = "mpsim/"
_LONGEST_PREFIX = 400  # MLflow's names end at 500 characters
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the pages open on the empty GenAI view


def prefixes(location: Location) -> list[str]:
    """The starts of experiments' names, to try in turn: the user's setting, or the common one and then their own."""
    prefix = os.environ.get(PREFIX_VARIABLE, "").strip()
    if location.remote.startswith("databricks") and not prefix.startswith("/"):
        raise UserError(
            "Databricks wants an experiment's name to be an absolute path. Name a folder of yours there:\n"
            f"  export {PREFIX_VARIABLE}=/Users/you@example.com/mpsim-"
        )
    if len(prefix) > _LONGEST_PREFIX or not prefix.isprintable():
        raise UserError(f"{PREFIX_VARIABLE} must be one line of at most {_LONGEST_PREFIX} characters, such as ann/.")
    if prefix or not location.is_server:
        return [prefix or DEFAULT_PREFIX]
    user = os.environ.get("MLFLOW_TRACKING_USERNAME") or urlsplit(location.remote).username or _login()
    return [DEFAULT_PREFIX, f"{DEFAULT_PREFIX}{safe_name(user)}/"]


def create_run(
    client: "MlflowClient", experiments: Iterable[str], files: str | None, name: str, **fields: object
) -> "Run":
    """A new run in the first of these experiments that the user may write to. A new one keeps its `files` there."""

    def create_in(experiment: str) -> "Run":
        return client.create_run(_experiment_id(client, experiment, files), run_name=name, **fields)  # type: ignore[arg-type]

    *preferred, last = experiments
    for experiment in preferred:
        with unless_forbidden():
            return create_in(experiment)
    return create_in(last)


def _experiment_id(client: "MlflowClient", wanted: str, files: str | None) -> str:
    # MLflow keeps the name of a deleted experiment taken.
    for number in itertools.count(1):
        name = wanted + (f" ({number})" if number > 1 else "")
        found = client.get_experiment_by_name(name)
        if found is None or found.lifecycle_stage == "active":
            break
    return str(found.experiment_id if found else client.create_experiment(name, files, _KIND))


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())
