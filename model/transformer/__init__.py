"""Reading text with a pretrained transformer, and fine-tuning it as a cross-encoder or a bi-encoder."""
