"""Switch off the telemetry of the libraries that mpsim drives."""

import os

_OPT_OUTS = {"MLFLOW_DISABLE_TELEMETRY": "true", "DVC_NO_ANALYTICS": "1", "RAY_USAGE_STATS_ENABLED": "0"}


def opt_out_of_telemetry() -> None:
    """Call before importing MLflow, Ray or DVC, which read these once. Child processes inherit them."""
    os.environ.update(_OPT_OUTS)
