"""Kinds of task: their labels, losses, metrics and calibration."""
