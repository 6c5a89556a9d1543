"""All that knows a paper: its quoted figures, its tables, and `mpsim verify`."""

from .answer_selection import AnswerSelection
from .comparison import SystemsCompared
from .entailment import Entailment
from .languages import OtherLanguages
from .mpcnn import MPCNNPaper
from .semeval import SemEvalPaper

# In the report's order.
PAPERS = (MPCNNPaper(), SemEvalPaper(), SystemsCompared(), AnswerSelection(), Entailment(), OtherLanguages())
