"""A workspace: its folders, its params.yaml, its prepared tasks, and how one is made."""
