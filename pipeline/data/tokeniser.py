"""Turn texts into words and, with a spaCy model, Penn tags and a dependency parse."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mpsim.pipeline.core.errors import UserError

from .corpora.spacy_model import UNUSED_COMPONENTS
from .normalisation import as_typed, plain_text
from .pairs import Pairs, Sentence

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

# spaCy remembers every word that it meets. Starting afresh after this many new strings bounds its memory.
_STRING_LIMIT = 300_000
# Its work on a run without blanks grows with the square of the run's length, so a longer one than this is cut.
_LONGEST_RUN = 1000


class Tokeniser:
    """Splits texts into words by spaCy's English rules. `tagger`, a model's folder, adds tags and changes no word.

    With `parse`, a model that has a parser also finds heads and relations, which changes no word or tag.
    """

    def __init__(self, tagger: Path | None = None, parse: bool = False) -> None:
        self._tagger, self._parse = tagger, parse
        self._start_afresh()

    def __call__(self, texts: Iterable[str]) -> list[Sentence]:
        """A sentence for each text, in order. A repeated text is processed once."""
        texts = list(texts)
        distinct = list(dict.fromkeys(texts))
        if len(self._pipeline.vocab.strings) > self._crowded_at:
            self._start_afresh()
        documents = (self._pipeline.tokenizer(_cut(as_typed(text))) for text in distinct)
        tagged = self._pipeline.pipe(documents, batch_size=64) if self._tagger else documents
        sentences = {text: self._sentence(text, document) for text, document in zip(distinct, tagged, strict=True)}
        return [sentences[text] for text in texts]

    def pairs(self, pairs: Pairs[str]) -> Pairs[Sentence]:
        sentences = self(pairs.sentences)
        return Pairs(sentences[: len(pairs)], sentences[len(pairs) :], pairs.labels, pairs.groups)

    def _sentence(self, text: str, document: "Doc") -> Sentence:
        tokens = list(document)
        tagged, parsed = tokens if self._tagger else [], tokens if self._has_parser else []
        return Sentence(
            plain_text(text),
            words=tuple([sys.intern(token.text) for token in tokens]),
            tags=tuple([sys.intern(token.tag_) for token in tagged]),
            heads=tuple([token.head.i for token in parsed]),
            relations=tuple([sys.intern(token.dep_) for token in parsed]),
        )

    def _start_afresh(self) -> None:
        self._pipeline = _load(self._tagger, self._parse)
        self._has_parser = self._pipeline.has_pipe("parser")
        self._crowded_at = len(self._pipeline.vocab.strings) + _STRING_LIMIT


def _cut(text: str) -> str:
    return " ".join(re.findall(rf"\S{{1,{_LONGEST_RUN}}}", text))


def _load(tagger: Path | None, parse: bool) -> "Language":
    import spacy

    from .word_rules import CONFIG

    if tagger is None:
        return spacy.blank("en", config=CONFIG)
    unwanted = ["tokenizer"] if parse else ["tokenizer", "parser"]
    try:
        return spacy.load(tagger, exclude=[*UNUSED_COMPONENTS, *unwanted], config=CONFIG)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{tagger}: not a whole spaCy model ({error}). Copy or install it again.") from None
