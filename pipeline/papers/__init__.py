"""All that knows a paper: its quoted figures, its tables, and `mpsim verify`."""

from .applications import AnswerSelection, Entailment, OtherLanguages
from .comparison import SystemsCompared
from .mpcnn import MPCNNPaper
from .semeval import SemEvalPaper

# In the report's order.
PAPERS = (MPCNNPaper(), SemEvalPaper(), SystemsCompared(), AnswerSelection(), Entailment(), OtherLanguages())
