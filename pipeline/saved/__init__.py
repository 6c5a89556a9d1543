"""Saved models: write one, load it anywhere, export a trial as one, hand it to MLflow."""
