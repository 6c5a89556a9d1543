"""Confidence intervals, verdicts and rankings, as pure functions on arrays."""
