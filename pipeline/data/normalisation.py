"""Give one spelling to text that looks the same, whichever program or keyboard wrote it."""

import re
import sys
import unicodedata
from functools import lru_cache

# What people type as their language's own spelling stays, since its vectors have it so: the letters of the scripts from
# Armenian to Tibetan, Hangul's, the ordinal signs, and the zero-width joiner and non-joiner in Arabic and Indic words.
_REPLACEABLE = re.compile(r"[^\x00-\x7fªº\u0531-\u061b\u061d-\u0fff\u3131-\u318e\u200c\u200d]")
DROPPED_JOINERS = r"(?<![\u0600-\u0dff])[\u200c\u200d]"
# Written out, these would run into what is before them: 2½ as 21/2, 10² as 102, and Kindle™ as KindleTM.
SET_APART = r"(?<=\d)(?=[²³¹⁰-₉¼-¾⅐-⅞])|(?<=\w)(?=[™℠])"
_HIDDEN = ("Cf", "Mn")  # the categories that have invisible characters
_KEYBOARD = str.maketrans("\u2018\u2019\u201c\u201d\u00b4\u2010\u2044", "''\"\"'-/")


def plain_text(text: str) -> str:
    """Without invisible characters, and with ligatures and other compatibility forms written out, as NFKC has them."""
    if text.isascii():
        return text
    return _REPLACEABLE.sub(lambda found: _plain(found[0]), re.sub(DROPPED_JOINERS, "", re.sub(SET_APART, " ", text)))


def plain_characters() -> dict[str, str]:
    """Each character that `plain_text` replaces wherever it stands, with what takes its place."""
    characters = map(chr, range(sys.maxunicode + 1))
    suspects = (each for each in characters if unicodedata.decomposition(each) or unicodedata.category(each) in _HIDDEN)
    return {each: _plain(each) for each in suspects if _REPLACEABLE.match(each) and _plain(each) != each}


def as_typed(text: str) -> str:
    """Plain text with composed accents, a keyboard's quotes, and single blanks."""
    return " ".join(unicodedata.normalize("NFC", plain_text(text)).translate(_KEYBOARD).split())


@lru_cache(maxsize=4096)
def _plain(character: str) -> str:
    name, written_out = unicodedata.name(character, ""), unicodedata.normalize("NFKC", character)
    if unicodedata.category(character) == "Cf" or "VARIATION SELECTOR" in name or name == "COMBINING GRAPHEME JOINER":
        return ""
    # Blanks stay, and so do lone accents, which NFKC puts on a blank.
    stays = written_out.startswith(" ") or written_out == unicodedata.normalize("NFC", character)
    return character if stays else written_out
