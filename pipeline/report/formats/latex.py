"""Tables for LaTeX, in plain ASCII, so that any engine and any font can set them."""

import re
import string
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from mpsim.pipeline.core.text import one_line

from .page import Cell, Table, TitledTable

_PACKAGES = "array,booktabs,graphicx"
_WIDEST_LABEL = 55  # characters; a longer one wraps
_LINES_A_PAGE = 40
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


def as_latex(titled: TitledTable, label: str) -> str:
    """A float, or several if one page can't hold the rows. A table wider than the text is scaled down."""
    table = titled.table
    parts = list(_parts(table))
    lines = [rf"% Needs \usepackage{{{_PACKAGES}}}"]
    for number, part in enumerate(parts, 1):
        rows = (_row(table.rows[at], strong=at == table.strong) for at in part)
        caption = latex_text(
            (table.caption or titled.title) + (f" ({number} of {len(parts)})" if len(parts) > 1 else "")
        )
        notes = [rf"\textbf{{{latex_text(caution)}}}" for caution in titled.cautions]
        notes += map(latex_text, [*table.notes, *table.sources] if number == len(parts) else [])
        lines += [
            r"\begin{table}",
            rf"\caption{{{caption}}}" + (rf"\label{{tab:{label}}}" if number == 1 else ""),
            r"\centering\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{_columns(table)}}}",
            *(r"\toprule", _row(table.header), r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\par\medskip\footnotesize\raggedright",
            *notes,
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def latex_document(sections: Mapping[str, Sequence[str]]) -> str:
    """A document that reads in the tables, given the paths of each section's files."""
    lines = [
        r"\documentclass[a4paper]{article}",
        r"\usepackage[margin=2cm]{geometry}",
        rf"\usepackage{{{_PACKAGES},float}}",
        r"\usepackage[font=bf,skip=6pt]{caption}",
        r"\floatplacement{table}{H}",
        r"\raggedbottom",
        r"\begin{document}",
    ]
    for title, paths in sections.items():
        lines += [r"\filbreak", rf"\section*{{\raggedright {latex_text(title)}}}"]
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


def _columns(table: Table) -> str:
    cells = zip(table.header, *table.rows, strict=True)
    wrapped = rf">{{\raggedright\arraybackslash}}p{{{_WIDEST_LABEL * 0.45:.0f}em}}"
    return "".join(
        wrapped if max(map(_length, column)) > _WIDEST_LABEL else "l" if at < table.labels else "r"
        for at, column in enumerate(cells)
    )


def _row(row: Sequence[str | Cell], *, strong: bool = False) -> str:
    cells = (latex_text(str(cell)) for cell in row)
    return " & ".join(rf"\textbf{{{cell}}}" if strong and cell else cell for cell in cells) + r" \\"


def _parts(table: Table) -> Iterator[list[int]]:
    """The numbers of the rows on each page."""
    part: list[int] = []
    lines = 0
    for at, row in enumerate(table.rows):
        height = 1 + max(map(_length, row)) // _WIDEST_LABEL
        if part and lines + height > _LINES_A_PAGE:
            yield part
            part, lines = [], 0
        part.append(at)
        lines += height
    yield part
