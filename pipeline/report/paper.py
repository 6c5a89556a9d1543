"""The public names with which a paper adds its tables to the report. docs/reports.md has an example."""

from .formats.page import Cell, Table
from .results import Ablation, Paper
from .tables.cells import score_cell
from .tables.notes import origin_note, section

__all__ = ["Ablation", "Cell", "Paper", "Table", "origin_note", "score_cell", "section"]
