"""MLflow's web pages for a workspace's store."""

import logging
import os
import socket
import sys

from mpsim.pipeline.core.environment import NO_TELEMETRY
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.workspace.paths import Workspace

from .client import Location, TrackingError
from .tracker import Tracker

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"
# Left alone, the server fetches a catalogue of language models, and starts job workers that mpsim has no use for.
SERVER_ENVIRONMENT = {"MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def ui_address(workspace: Workspace, port: int) -> str:
    """The page of the latest study's runs: on loopback, or on the tracking server, which has its own pages."""
    location, tracker = Location.of(workspace), Tracker(workspace)
    tracker.check()
    if location.is_server:
        logger.info("MLFLOW_TRACKING_URI names a server, which has its own pages:")
        if location.remote.startswith("http"):
            try:
                tracker.close_abandoned()
                return _runs_page(str(location), tracker)
            except TrackingError as error:
                logger.warning(str(error))
        return str(location)
    _require_free(port)
    tracker.flush(seconds=0)
    if location.is_missing:
        raise UserError(f"{location}: no trial is recorded yet. Run a study first: dvc repro, or mpsim sweep STUDY")
    logger.info("Starting MLflow, which takes a few seconds. Ctrl-C stops it.")
    return _runs_page(f"http://{_HOST}:{port}", tracker)


def serve(workspace: Workspace, port: int) -> None:
    """Replace this process by MLflow's server, unless the store is a server already."""
    location = Location.of(workspace)
    if location.is_server:
        return
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    stores = {"MLFLOW_BACKEND_STORE_URI": location.uri, "MLFLOW_ARTIFACTS_DESTINATION": location.artifacts.as_uri()}
    variables = os.environ | NO_TELEMETRY | SERVER_ENVIRONMENT | stores
    os.execve(sys.executable, [*command, "--uvicorn-opts=--log-level=warning"], variables)


def _runs_page(server: str, tracker: Tracker) -> str:
    """Without the workflow type, a new browser opens on the empty GenAI view."""
    experiment = tracker.latest_experiment()
    return (
        f"{server.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning" if experiment else server
    )


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise UserError(f"Port {port}: {os.strerror(error.errno or 0)}. Choose another with --port.") from None
