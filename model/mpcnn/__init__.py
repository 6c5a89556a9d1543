"""The multi-perspective CNN of He, Gimpel and Lin (2015)."""
