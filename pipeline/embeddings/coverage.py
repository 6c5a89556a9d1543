"""Notice text that a model can't read, because its vectors or its encoder don't know the words."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, Protocol, runtime_checkable

from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

_SHOWN = 40  # characters
_SAMPLE = 500  # pairs
_TOO_FEW_READABLE = 0.1  # of the pairs: text in any language has some that are all names, numbers or English
_TOLERATED = 0.02  # the share of sentences that names and misspellings may make unreadable in English


@runtime_checkable
class Reader(Protocol):
    """An embedding or a model with a vocabulary of its own."""

    def known_share(self, sentence: Sentence) -> float | None:
        """How much of the sentence it knows, from 0 to 1. None, if it reads no text after all."""


def known_share(words: Sequence[str], knows: Callable[[str], bool]) -> float:
    """Numbers and marks don't count. Beyond ASCII each letter does, since a clause of Chinese is one word here."""
    weights = [any(map(str.isalpha, word)) if word.isascii() else sum(map(str.isalpha, word)) for word in words]
    known = sum(weight for weight, word in zip(weights, words, strict=True) if knows(word))
    return known / sum(weights) if any(weights) else 1.0


def known_token_share(tokenizer: Any, text: str, unknown_id: int | None) -> float:
    """The share of the text's characters that a tokenizer doesn't turn into its token for anything unknown."""
    encoding = tokenizer.encode(text, add_special_tokens=False)
    if unknown_id not in encoding.ids:
        return 1.0
    lengths = [end - start for start, end in encoding.offsets]
    unknown = sum(length for length, token in zip(lengths, encoding.ids, strict=True) if token == unknown_id)
    return float(1 - unknown / max(1, sum(lengths)))


def are_unknown(sentences: Iterable[Sentence], parts: Iterable[object]) -> list[bool]:
    """For each sentence, whether no `Reader` among the parts knows half of it."""
    readers = [part for part in parts if isinstance(part, Reader)]
    return [_best_share(sentence, readers) < 0.5 for sentence in sentences]


def describe_unknown(sentences: Iterable[Sentence], parts: Iterable[object]) -> str | None:
    """In words, the sentences that `are_unknown`. None, if there are hardly any."""
    distinct = list(dict.fromkeys(sentences))
    unknown = list(compress(distinct, are_unknown(distinct, parts)))
    in_other_scripts = [sentence for sentence in unknown if _is_in_other_script(sentence)]
    if len(unknown) <= _TOLERATED * len(distinct) and not in_other_scripts:
        return None
    example = (in_other_scripts or unknown)[0].text[:_SHOWN]
    return f"{len(unknown):,} of {len(distinct):,} sentences, such as {example!r}"


def unreadable_example(train: Pairs[Sentence], parts: Iterable[object]) -> str | None:
    """The start of a sentence that no `Reader` among the parts can read, if nearly every pair has such a one."""
    readers, sample = [part for part in parts if isinstance(part, Reader)], _sample(train)
    example, readable = None, 0
    for pair in zip(sample.a, sample.b, strict=True):
        unknown = [sentence for sentence in pair if _is_unreadable(sentence, readers)]
        if unknown:
            example = example or unknown[0].text[:_SHOWN]
        else:
            readable += 1
        if readable > _TOO_FEW_READABLE * len(sample):
            return None
    return example


def training_warnings(train: Pairs[Sentence], tables: Tables) -> Iterator[str]:
    """One for each input that can't read a good part of the training pairs, going by a sample of them."""
    sample = _sample(train).sentences
    for name, table in tables.items():
        if found := describe_unknown(sample, [table]):
            yield (
                f"The input '{name}' can't read {found}: most of their words are unknown to it. "
                "For text in another language, name vectors or an encoder for it."
            )


def _is_unreadable(sentence: Sentence, readers: Sequence[Reader]) -> bool:
    """Latin text may have more unknown words, since a small vector file may hold just those that matter."""
    return _best_share(sentence, readers) < (0.5 if _is_in_other_script(sentence) else 0.2)


def _is_in_other_script(sentence: Sentence) -> bool:
    return known_share(sentence.text, str.isascii) < 0.5


def _best_share(sentence: Sentence, readers: Sequence[Reader]) -> float:
    shares = (reader.known_share(sentence) for reader in readers)
    return max((share for share in shares if share is not None), default=1.0)


def _sample(pairs: Pairs[Sentence]) -> Pairs[Sentence]:
    return pairs.take(range(0, len(pairs), math.ceil(len(pairs) / _SAMPLE)))
