"""Small copies of the figures' font, for PDF files.

matplotlib cuts the glyphs of each PDF out of the whole font. That takes three times as long as drawing the figure, and
the font's hints and tables make most of the file. Cutting them out of a small copy is quick.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fontTools import subset
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text

_COMMON = frozenset([*map(chr, range(0x20, 0x7F)), *"\n±²×–—’…−∞≤≥Δηρ"])


def use_small_fonts(figure: Figure) -> None:
    """Set a drawn figure's texts in the small copies. A text with a rarer character keeps the whole font."""
    for text in figure.findobj(Text):
        if text.get_text() and _COMMON.issuperset(text.get_text()):
            font = text.get_fontproperties().copy()  # the original is a key in matplotlib's caches
            font.set_file(_small_copy(findfont(text.get_fontproperties())))
            text.set_fontproperties(font)


@cache
def _small_copy(path: str) -> str:
    options = subset.Options(hinting=False, legacy_kern=True, notdef_outline=True, glyph_names=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(text="".join(_COMMON))
    copy = Path(_folder().name, Path(path).name)
    with subset.load_font(path, options) as font:
        subsetter.subset(font)
        font.save(copy)
    return str(copy)


@cache
def _folder() -> TemporaryDirectory[str]:
    """matplotlib takes fonts only as files. The cache keeps this folder until the process ends."""
    return TemporaryDirectory(prefix="mpsim-fonts-", ignore_cleanup_errors=True)
