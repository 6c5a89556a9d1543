"""A page as a list of blocks, and its writers: Markdown, terminal text, HTML, CSV and LaTeX."""
