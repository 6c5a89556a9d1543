"""Turn texts into words and, with a spaCy model, Penn tags."""

import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UserError
from .pairs import Pairs, Sentence
from .spacy_model import UNUSED_COMPONENTS

if TYPE_CHECKING:
    from spacy.language import Language

# spaCy remembers every word that it meets. Starting afresh after this many new strings bounds its memory.
_STRING_LIMIT = 300_000
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class Tokeniser:
    """Words come from spaCy's English rules, and are the same with or without `tagger`, the folder of a model."""

    def __init__(self, tagger: Path | None = None) -> None:
        self._tagger = tagger
        self._start_afresh()

    def __call__(self, texts: Iterable[str]) -> list[Sentence]:
        """A sentence for each text, in order. A repeated text is processed once."""
        texts = list(texts)
        distinct = list(dict.fromkeys(texts))
        if len(self._pipeline.vocab.strings) > self._crowded_at:
            self._start_afresh()
        documents = map(self._pipeline.tokenizer, map(_as_typed, distinct))
        tagged = self._pipeline.pipe(documents, batch_size=64) if self._tagger else documents
        sentences = {
            text: Sentence(
                text,
                tuple([sys.intern(token.text) for token in document]),
                tuple([sys.intern(token.tag_) for token in document]) if self._tagger else (),
            )
            for text, document in zip(distinct, tagged, strict=True)
        }
        return [sentences[text] for text in texts]

    def pairs(self, pairs: Pairs[str]) -> Pairs[Sentence]:
        sentences = self([*pairs.a, *pairs.b])
        return Pairs(sentences[: len(pairs)], sentences[len(pairs) :], pairs.labels)

    def _start_afresh(self) -> None:
        self._pipeline = _load(self._tagger)
        self._crowded_at = len(self._pipeline.vocab.strings) + _STRING_LIMIT


def _as_typed(text: str) -> str:
    """Undo what editors do to text. spaCy would also make a token of any white space but a single blank."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_STRAIGHT_QUOTES).split())


def _load(tagger: Path | None) -> "Language":
    import spacy

    if tagger is None:
        return spacy.blank("en")
    try:
        return spacy.load(tagger, exclude=[*UNUSED_COMPONENTS, "tokenizer"])
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{tagger}: not a whole spaCy model ({error}). Copy or install it again.") from None
