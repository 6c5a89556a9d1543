"""Which spellings name the same class, or the same group."""

import re

from ..normalisation import as_typed

_ZERO_DECIMALS = re.compile(r"(-?[0-9]+)[.,]00?")  # a third zero may follow a mark of thousands
_IGNORED = re.compile(r"[\s_]|(?<=[^\W\d])(-(?=[^\W\d])|\.$)")  # spacing, and a full stop after a word


def plain_name(text: str) -> str:
    """A name as it would be typed, and `7.0` as `7`: programs write whole numbers so once their column has a gap."""
    text = as_typed(text)
    return whole[1] if (whole := _ZERO_DECIMALS.fullmatch(text)) else text


def class_key(name: str) -> str:
    """What the spellings of one class share, such as `Not entailment` and `NOT_ENTAILMENT`."""
    # By way of capitals and without the dot, so that both of Turkish's letters i match their capitals.
    folded = as_typed(plain_name(name).upper().casefold()).replace("i\N{COMBINING DOT ABOVE}", "i")
    return _IGNORED.sub("", folded)
