"""The address by which models logged in MLflow find their loader."""
