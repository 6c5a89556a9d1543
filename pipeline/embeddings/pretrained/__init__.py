"""Word vectors that were trained elsewhere, from a file, a download or the spaCy model."""
