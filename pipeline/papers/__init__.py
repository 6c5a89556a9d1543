"""All that knows a paper: its quoted figures, its tables, and `mpsim verify`."""

from .comparison import SystemsCompared
from .mpcnn import MPCNN
from .semeval import SemEval

PAPERS = (MPCNN(), SemEval(), SystemsCompared())  # in the report's order
