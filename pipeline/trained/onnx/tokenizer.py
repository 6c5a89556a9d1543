"""An exported tokenizer.json, which does all that mpsim does to a text before a network reads it."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, normalizers, processors

from mpsim.pipeline.data.normalisation import DROPPED_JOINERS, SET_APART, plain_characters

_BLOCK = 256  # cells of a trie's node: one for each byte
_HAS_VALUE, _IS_VALUE, _OFFSET_SHIFT = 1 << 8, 1 << 31, 10


def exported_tokenizer(original: Any, most_tokens: int, padding_id: int) -> Any:
    """A copy that normalises as `plain_text` does, pads, cuts off, and gives a pair's texts different types."""
    tokenizer = Tokenizer.from_str(original.to_str())
    tokenizer.no_padding()
    steps = [
        normalizers.Replace(Regex(SET_APART.replace(r"\w", r"[\p{L}\p{N}_]")), " "),  # as Python means it
        normalizers.Replace(Regex(DROPPED_JOINERS), ""),
        normalizers.Precompiled(_character_map(plain_characters())),
    ]
    tokenizer.normalizer = normalizers.Sequence([*steps, *filter(None, [tokenizer.normalizer])])
    if len(set(tokenizer.encode("a", "b").type_ids)) == 1:
        tokenizer.post_processor = _with_types(tokenizer)
    tokenizer.enable_truncation(most_tokens)
    tokenizer.enable_padding(pad_id=padding_id, pad_token=tokenizer.id_to_token(padding_id))
    return tokenizer


def _with_types(tokenizer: Any) -> Any:
    """The tokenizer's way to join texts, with the type 1 from the second text on, as BERT's has it."""
    templates, specials = [], {}
    for encoding in (tokenizer.encode("a"), tokenizer.encode("a", "b")):
        pieces: list[str] = []
        for token, number, side in zip(encoding.tokens, encoding.ids, encoding.sequence_ids, strict=True):
            if side is None:
                specials[token] = number
                pieces.append(f"{token}:{int('$B:1' in pieces)}")
            elif (text := ["$A:0", "$B:1"][side]) not in pieces:
                pieces.append(text)
        templates.append(pieces)
    single, pair = templates
    return processors.TemplateProcessing(single, pair, special_tokens=list(specials.items()))


def _character_map(replacements: Mapping[str, str]) -> bytes:
    """SentencePiece's format, the only one in which a tokenizer takes a table: a double-array trie, then the texts.

    A byte's cell lies at its node's place XOR the byte. It holds the byte, and the XOR of its own and the next place.
    The library drops a combining mark that follows a replaced character, where `plain_text` keeps it.
    """
    keys = [key.encode() for key in replacements]
    starts = dict.fromkeys(key[:length] for key in keys for length in range(len(key)))
    places = {start: _BLOCK * number for number, start in enumerate(starts, 1)}
    values = {key: _BLOCK * (len(starts) + 1) + number for number, key in enumerate(keys)}
    cells = np.full(_BLOCK * (len(starts) + 2 + len(keys) // _BLOCK), _IS_VALUE, "<u4")
    cells[0] = places[b""] << _OFFSET_SHIFT
    for path, place in (places | values).items():
        if path:
            cell = places[path[:-1]] ^ path[-1]
            cells[cell] = (cell ^ place) << _OFFSET_SHIFT | _HAS_VALUE * (path in values) | path[-1]
    texts = [text.encode() + b"\0" for text in replacements.values()]
    cells[list(values.values())] |= np.cumsum([0, *map(len, texts[:-1])], dtype="<u4")
    return struct.pack("<I", cells.nbytes) + cells.tobytes() + b"".join(texts)
