"""Tables for LaTeX, in plain ASCII, so that any engine and any font can set them."""

import re
import string
import unicodedata
from collections.abc import Mapping, Sequence

from mpsim.pipeline.core.text import one_line

from .page import Cell, Table

_PACKAGES = "array,booktabs,graphicx"
_WIDEST_LABEL = 55  # characters; a longer one wraps
_LINES_A_PAGE = 50
_LONGEST_WORD = 20
_SYMBOLS = {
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
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "∞": r"$\infty$",
    "†": r"$\dagger$",
    "²": "$^2$",
    "Δ": r"$\Delta$",
    "η": r"$\eta$",
    "ρ": r"$\rho$",
    "\N{GREEK SMALL LETTER ALPHA}": r"$\alpha$",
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
    """A float that is scaled down to the width of the text or, if one page can't hold the rows, a longtable."""
    caption = rf"\caption{{{latex_text(table.caption or title)}}}\label{{tab:{label}}}"
    header = [r"\toprule", _row(table.header), r"\midrule"]
    rows = [*(_row(row, strong=at == table.strong) for at, row in enumerate(table.rows)), r"\bottomrule"]
    notes = [rf"\textbf{{{latex_text(caution)}}}" for caution in cautions]
    notes += map(latex_text, [*table.notes, *table.sources])
    if sum(1 + max(map(_length, row)) // _WIDEST_LABEL for row in table.rows) <= _LINES_A_PAGE:
        lines = [
            rf"% Needs \usepackage{{{_PACKAGES}}}",
            *(r"\begin{table}", caption, r"\centering\small"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{_natural_columns(table)}}}", *header, *rows, r"\end{tabular}}"),
            *(r"\par\medskip\footnotesize\raggedright", *notes, r"\end{table}"),
        ]
    else:
        lines = [
            rf"% Needs \usepackage{{{_PACKAGES},longtable}}",
            r"\begingroup\scriptsize\setlength{\tabcolsep}{2pt}\setlength{\extrarowheight}{3pt}",
            *(rf"\begin{{longtable}}{{{_shared_columns(table)}}}", rf"{caption} \\", *header, r"\endfirsthead"),
            *(*header, r"\endhead", *rows, r"\end{longtable}"),
            *(r"\footnotesize\raggedright", *notes, r"\par\endgroup"),
        ]
    return "\n".join(lines) + "\n"


def latex_document(sections: Mapping[str, Sequence[str]]) -> str:
    """A document that reads in the tables, given the paths of each section's files."""
    lines = [
        r"\documentclass[a4paper]{article}",
        r"\usepackage[margin=2cm]{geometry}",
        rf"\usepackage{{{_PACKAGES},longtable,float}}",
        r"\usepackage[font=bf,skip=6pt]{caption}",
        r"\floatplacement{table}{H}",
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


def _natural_columns(table: Table) -> str:
    """Columns as wide as their cells. Only a long text wraps."""
    columns = ""
    for at, cells in enumerate(zip(table.header, *table.rows, strict=True)):
        if max(map(_length, cells)) > _WIDEST_LABEL:
            columns += rf">{{\raggedright\arraybackslash}}p{{{_WIDEST_LABEL * 0.45:.0f}em}}"
        else:
            columns += "l" if at < table.labels else "r"
    return columns


def _shared_columns(table: Table) -> str:
    """Columns that wrap, since a longtable can't be scaled. Their longest words and cells share out the width."""
    weights = []
    for cells in zip(table.header, *table.rows, strict=True):
        word = max(_length(word) for cell in cells for word in f"{cell} .".split())
        weights.append(4 + min(word, _LONGEST_WORD) + min(max(map(_length, cells)), _WIDEST_LABEL) / 3)
    sides = ["right" if at < table.labels else "left" for at in range(len(weights))]
    return "".join(
        rf">{{\ragged{side}\arraybackslash}}p{{\dimexpr{0.99 * weight / sum(weights):.3f}\linewidth-2\tabcolsep}}"
        for side, weight in zip(sides, weights, strict=True)
    )


def _row(row: Sequence[str | Cell], *, strong: bool = False) -> str:
    cells = (latex_text(str(cell)) for cell in row)
    return " & ".join(rf"\textbf{{{cell}}}" if strong and cell else cell for cell in cells) + r" \\"
