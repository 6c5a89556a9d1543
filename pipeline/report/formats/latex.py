"""Tables for LaTeX, in plain ASCII, so that any engine and any font can set them."""

import math
import re
import string
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from mpsim.pipeline.core.text import one_line

from .page import Cell, Table

# Only a class defines \thetable. \documentclass is not spelled out, since that is how tools find a paper's main file.
_OPENING = r"""% Run pdflatex on this file, or \input it. If loaded, booktabs rules it and graphicx makes it fit.
\ifdefined\thetable\def\mpsimend{}\else
  \csname documentclass\endcsname{article}\usepackage[margin=2cm]{geometry}\usepackage{graphicx}
  \IfFileExists{booktabs.sty}{\usepackage{booktabs}}{}\pagestyle{empty}\begin{document}\def\mpsimend{\end{document}}
\fi
\providecommand\toprule{\hline}\providecommand\midrule{\hline}\providecommand\bottomrule{\hline}%
\providecommand\resizebox[3]{#3}%"""
_WIDEST_LABEL, _WIDEST_LABEL_IF_TIGHT = 55, 36  # characters; a longer one wraps
_COLUMN_WIDTH, _PAGE_WIDTH = 52, 100  # characters, in a paper of two columns
_LINES_A_PAGE = 40
_LONGEST_WORD = 20
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE"}
_SYMBOLS = {
    **{letter: rf"$\{name}$" for letter, name in zip(_GREEK, _GREEK_NAMES.split(), strict=True)},
    **{letter: rf"\{name}{{}}" for letter, name in _LETTERS.items()},
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # these would be arguments of the \\ before them
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "~": r"\~{}",
    "^": r"\^{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "’": "'",
    "–": "{--}",
    "—": "{---}",
    "…": r"\dots{}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "∞": r"$\infty$",
    "†": r"$\dagger$",
    "²": "$^2$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "→": r"$\to$",
    "≈": r"$\approx$",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def latex_text(text: str) -> str:
    """LaTeX that shows `text` and runs nothing. A character that pdflatex lacks shows as its code point."""
    signed = re.sub(r"(?<![^\s(\[])-(?=\d)", "−", unicodedata.normalize("NFC", one_line(text)))
    words = ([_character(character) for character in word] for word in signed.split())
    joined = " ".join((r"\allowbreak{}" if _width(word) > _LONGEST_WORD else "").join(word) for word in words)
    return re.sub(r"(?<!\{)(?<!\{-)([-',])(?=\1)", r"\1{}", joined)  # doubled, these are ligatures


def as_latex(table: Table, title: str, cautions: Sequence[str], label: str) -> str:
    """A file that compiles alone, and in any document. A long table takes several floats, and a wide one shrinks."""
    name = latex_text(title if table.for_paper else table.caption or title)
    below = [rf"\textbf{{{latex_text(caution)}}}" for caution in cautions]
    if table.for_paper:
        lead = re.sub(r"(?<=[^.?!])$", ".", one_line(table.caption))
        caption = rf"\caption[{{{name}}}]{{{latex_text(' '.join([lead, *table.notes]))}}}"
        comments = [f"% {one_line(source).encode('ascii', 'backslashreplace').decode()}" for source in table.sources]
    else:
        caption, comments = rf"\caption{{{name}}}", []
        below += map(latex_text, [*table.notes, *table.sources])
    layout = _Layout(table)
    lines, pages = [_OPENING, *comments], layout.pages()
    caption += rf"\label{{tab:{label}}}"
    for rows in pages:
        lines += layout.float_of(caption, rows, below if rows is pages[-1] else [])
        caption = rf"\addtocounter{{table}}{{-1}}\caption{{{name} (continued)}}"
    return "\n".join([*lines, r"\mpsimend"]) + "\n"


def latex_document(sections: Mapping[str, Sequence[str]]) -> str:
    """A document that reads in the tables, given the paths of each section's files."""
    lines = [
        r"\documentclass[a4paper]{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx,float}",
        r"\usepackage[labelfont=bf,skip=3pt]{caption}",
        r"\floatplacement{table}{H}",
        r"\renewenvironment{table*}[1][]{\begin{table}}{\end{table}}",
        r"\raggedbottom",
        r"\begin{document}",
    ]
    for title, paths in sections.items():
        lines.append(rf"\section*{{\raggedright {latex_text(title)}}}")
        lines += [rf"\input{{{path}}}" for path in paths]
    return "\n".join([*lines, r"\end{document}"]) + "\n"


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0] in string.ascii_letters and parts[1:] in _ACCENTS:
        return rf"\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _width(characters: Sequence[str]) -> int:
    return sum(8 if "U+" in character else 1 for character in characters)


def _length(cell: object) -> int:
    return _width([_character(character) for character in str(cell)])


class _Layout:
    """How a table is set. One that is too wide for a page wraps its headings, and wraps its long labels sooner."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._sides = "l" * table.labels + "r" * (len(table.header) - table.labels)
        self._widest = _WIDEST_LABEL
        self._widths = self._column_widths(table.header)
        width = sum(self._widths) + 2 * len(self._widths)  # in characters, with the gaps
        self._spans_columns = width > _COLUMN_WIDTH
        if width > _PAGE_WIDTH:
            self._widest = _WIDEST_LABEL_IF_TIGHT
            self._widths = self._column_widths([""] * len(table.header))

    def pages(self) -> list[list[str]]:
        """The rows, shared out evenly over as few floats as hold them. A longtable would fail in two columns."""
        rows = self._table.rows
        heights = [1 + max(map(_length, row)) // self._widest for row in rows]
        lines = sum(heights)
        count, pages = math.ceil(lines / _LINES_A_PAGE), defaultdict(list)
        for at, (row, above) in enumerate(zip(rows, accumulate(heights, initial=0), strict=False)):
            pages[above * count // lines].append(_row(map(self._cell, row), strong=at == self._table.strong))
        return list(pages.values()) or [[]]

    def float_of(self, caption: str, rows: Sequence[str], notes: Sequence[str]) -> list[str]:
        return [
            r"\begin{table*}[tp]" if self._spans_columns else r"\begin{table}",
            caption,
            r"\smallskip\centering\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{self._sides}}}",
            r"\toprule",
            _row(map(_heading, self._table.header, self._widths, self._sides)),
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            *([r"\par\medskip\footnotesize\raggedright", *notes] if notes else []),
            r"\end{table*}" if self._spans_columns else r"\end{table}",
        ]

    def _column_widths(self, header: Sequence[str]) -> list[int]:
        columns = zip(header, *self._table.rows, strict=True)
        return [min(max(map(_length, cells)), self._widest) for cells in columns]

    def _cell(self, cell: str | Cell) -> str:
        if isinstance(cell, Cell) and cell.mark:  # in the gap between the columns, so that the digits line up
            return rf"{latex_text(cell.text)}\rlap{{\textsuperscript{{{latex_text(cell.mark)}}}}}"
        text = latex_text(str(cell))
        if _length(cell) > self._widest:
            return rf"\parbox[t]{{{self._widest * 0.48:.0f}em}}{{\raggedright\hangindent1em {text}\strut}}"
        return text


def _heading(text: str, width: int, side: str) -> str:
    """A column's name, on several lines if it is wider than `width`."""
    lines = [latex_text(line) for line in textwrap.wrap(one_line(text), max(width, 8), break_long_words=False)]
    if len(lines) < 2:
        return latex_text(text)
    stacked = r"\\".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"


def _row(cells: Iterable[str], *, strong: bool = False) -> str:
    return " & ".join(rf"\textbf{{{cell}}}" if strong and cell else cell for cell in cells) + r" \\"
