"""A user's text file, with a sentence or a paragraph on each line, as tokens."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

from mpsim.pipeline.core.decoding import TextFile
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import cached_folder, checksum, value_digest
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.tokeniser import Tokeniser

logger = logging.getLogger(__name__)

_CACHE = "corpora/2"  # count up when a change to the tokens makes old results wrong
_WORDS = "words.txt"
_CHARACTERS_AT_ONCE = 2_000_000
_MAX_LINE_LENGTH = 100_000


def read_corpus(path: Path, tokeniser: Tokeniser) -> Iterator[Sentence]:
    count = 0
    for batch in _batches(_lines(_existing(path))):
        yield from tokeniser(batch)
        count += len(batch)
        logger.info(f"{path}: read {count:,} lines")


def streamed_words(path: Path) -> Iterable[list[str]]:
    """Each line's words in lower case, as often as they are asked for. They are split once, into the user's cache."""
    from gensim.models.word2vec import LineSentence

    def split(folder: Path) -> None:
        folder.mkdir()
        with (folder / _WORDS).open("w", encoding="utf-8") as file:
            file.writelines(" ".join(sentence.words).lower() + "\n" for sentence in read_corpus(path, Tokeniser()))

    name = value_digest([checksum(_existing(path)), version("spacy")])
    lines: Iterable[list[str]] = LineSentence(str(cached_folder(f"{_CACHE}/{name}", split) / _WORDS))
    return lines


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{path}: no such text file. Correct its setting under `embeddings`.")
    return path


def _batches(lines: Iterable[str]) -> Iterator[list[str]]:
    """Of about the same number of characters, since a line may be a word or an article."""
    lines, copy = itertools.tee(lines)
    placed = zip(itertools.accumulate(map(len, copy)), lines, strict=True)
    for _, batch in itertools.groupby(placed, lambda item: item[0] // _CHARACTERS_AT_ONCE):
        yield [line for _, line in batch]


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as stream:
        yield from (line for _, line in TextFile(stream, str(path), longest=_MAX_LINE_LENGTH) if line.strip())
