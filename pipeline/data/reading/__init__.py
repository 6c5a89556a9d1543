"""The one reader of pairs and of texts. docs/file-formats.md has the rules.

source to rows    files (with delimited, records and binary_files), or records for what is in memory, make a table
rows to columns   columns finds the header; roles and candidates find the sentences, the label and the group
rows to pairs     layout holds every row to those decisions
text to numbers   labels reads scores, yes and no, and classes; targets tells what kind of task they make
for retrieval     clusters reads texts with cluster ids, and links matching pairs into clusters
the front doors   pairs and texts, and extra for a further column
"""

from .files import STDIN
from .options import ReadOptions, Remembered
from .pairs import Labels, PairSource, read_pairs, read_splits, stream_pairs
from .reading import Reading
from .table import ReadError
from .targets import check_labels, options_for, target_of

__all__ = [
    "STDIN",
    "Labels",
    "PairSource",
    "ReadError",
    "ReadOptions",
    "Reading",
    "Remembered",
    "check_labels",
    "options_for",
    "read_pairs",
    "read_splits",
    "stream_pairs",
    "target_of",
]
