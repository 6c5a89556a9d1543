"""The training loop, with its batches, optimiser, recipe and checkpoints."""
