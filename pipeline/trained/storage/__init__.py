"""The folder of a saved model: writing it, checking it and reading it."""
