"""Saved models: write one, load it anywhere, hand it to MLflow."""
