"""Error analysis: recorded predictions beside the pairs that they were made for. Nothing here writes a file."""
