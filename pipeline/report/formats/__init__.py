"""A page as a list of blocks, and a writer for each format."""
