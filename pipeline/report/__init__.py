"""MLflow to exported files, and those to tables and figures. Nothing here imports torch."""
