"""Sentences for the tests of systems, written out with their parse."""

from mpsim.pipeline.data.pairs import Sentence


def plain(text):
    return Sentence(text, tuple(text.split()))


def parsed(text):
    """Each word is `word/tag/relation/position of its head`."""
    words, tags, relations, heads = zip(*(token.split("/") for token in text.split()), strict=True)
    return Sentence(" ".join(words), words, tags, tuple(map(int, heads)), relations)
