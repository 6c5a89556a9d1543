"""All that knows a paper: its quoted figures, its tables, and `mpsim verify`."""

from .comparison import SystemsCompared
from .mpcnn import MPCNNPaper
from .semeval import SemEvalPaper

PAPERS = (MPCNNPaper(), SemEvalPaper(), SystemsCompared())  # in the report's order
