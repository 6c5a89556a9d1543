"""Networks, losses, metrics and the training loop. Arrays in, arrays out."""
