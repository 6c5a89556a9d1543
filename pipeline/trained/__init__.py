"""Trained models: train one, save and load it, score with it, compare and export it."""
