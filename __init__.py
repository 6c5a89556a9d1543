"""mpsim: train, sweep and score sentence similarity models."""
