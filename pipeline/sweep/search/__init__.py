"""A search: which point it tries next, its journal, and its view in optuna.db. All that touches Optuna is here."""
