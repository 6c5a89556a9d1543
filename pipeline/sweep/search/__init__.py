"""A search: which point it tries next, and its journal. All that touches Optuna is here."""
