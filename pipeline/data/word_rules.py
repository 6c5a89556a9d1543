"""spaCy's rules for where English words end, made to hold in any letter case, and to take linear time."""

import re
from collections.abc import Callable
from typing import Any

from spacy.attrs import ORTH
from spacy.lang.char_classes import UNITS
from spacy.lang.en import English
from spacy.language import Language
from spacy.tokenizer import Tokenizer
from spacy.util import compile_infix_regex, compile_prefix_regex, compile_suffix_regex, registry

CONFIG = {"nlp": {"tokenizer": {"@tokenizers": "mpsim.words"}}}  # gives a spaCy pipeline these rules

_SpecialCases = dict[str, list[dict[int, Any]]]  # for each, the attributes of its words

# Only their case tells these from other words and abbreviations.
_AMBIGUOUS = {
    *("ID", "ID.", "ILL.", "LA.", "MASS.", "MISS.", "WASH."),
    *("ark.", "id.", "ill.", "la.", "mar.", "mass.", "miss.", "ore.", "pa.", "rep.", "rev.", "wash."),
}
_SPELT_WITH_LETTERS = re.compile(r"[\w'./]*[A-Za-z]{2}[\w'./]*|[A-Za-z]?'[A-Za-z]|\d*(?:[A-Za-z]\.){2,}")
_SUFFIXES_IN_CAPITALS = [rf"(?<=[0-9])(?i:{UNITS})", r"(?<=[\w'][A-Z])\."]  # as in 5KM, and in CAN'T.
_INITIALS = re.compile(r"(?:[a-z]\.){2,}\Z")
_LONGEST_SUFFIX = 64


@registry.tokenizers("mpsim.words")
def _factory() -> Callable[[Language], Tokenizer]:
    return _tokenizer


def _tokenizer(pipeline: Language) -> Tokenizer:
    english: Any = English.Defaults
    suffix = compile_suffix_regex([*english.suffixes, *_SUFFIXES_IN_CAPITALS])
    return Tokenizer(
        pipeline.vocab,
        rules=_in_other_cases(english.tokenizer_exceptions) | english.tokenizer_exceptions,
        # spaCy strips one mark at a time, and for each would search all the rest of a long run of them.
        prefix_search=compile_prefix_regex(english.prefixes).match,
        suffix_search=lambda text: suffix.search(text, max(0, len(text) - _LONGEST_SUFFIX)),
        infix_finditer=compile_infix_regex(english.infixes).finditer,
        token_match=_INITIALS.match,
        url_match=english.url_match,
    )


def _in_other_cases(special_cases: _SpecialCases) -> _SpecialCases:
    """The contractions and abbreviations, such as can't and Mr., as CAN'T, Can'T, mr. and MR."""
    found: _SpecialCases = {}
    for usual, words in special_cases.items():
        if _SPELT_WITH_LETTERS.fullmatch(usual):
            for spelling in {usual.lower(), usual.upper(), usual.title()} - _AMBIGUOUS:
                letters = iter(spelling)
                found[spelling] = [word | {ORTH: "".join(next(letters) for _ in word[ORTH])} for word in words]
    return found
