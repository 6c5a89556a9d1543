"""The commands around a user's own model: train, export, score, evaluate and compare."""
