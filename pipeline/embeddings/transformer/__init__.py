"""A Hugging Face model as a source of vectors for tokens and sentences."""
