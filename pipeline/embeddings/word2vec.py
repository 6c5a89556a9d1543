"""Skip-gram vectors for words or tags, learnt from a task's training sentences or from a text file."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from ..console import say
from ..data.pairs import Sentence
from ..data.tokeniser import Tokeniser
from ..errors import UserError
from .scale import at_glove_scale
from .settings import Word2VecSettings
from .table import Table

_LINES_AT_ONCE = 20_000
_MAX_LINE_LENGTH = 100_000


def tokens_of(sentence: Sentence, keyed_by: Literal["word", "tag"]) -> tuple[str, ...]:
    return sentence.tags if keyed_by == "tag" else sentence.words


def train_word2vec(
    texts: Sequence[Sequence[str]], keyed_by: Literal["word", "tag"], settings: Word2VecSettings, corpus: str
) -> Table:
    from gensim.models import Word2Vec
    from threadpoolctl import threadpool_limits

    if keyed_by == "word":
        lower = {word: word.lower() for word in set(itertools.chain.from_iterable(texts))}
        texts = [[lower[word] for word in text] for text in texts]
    if not any(texts):
        raise UserError(f"There are no {keyed_by}s to learn vectors from in {corpus}.")
    with threadpool_limits(1):
        # One worker repeats its result. Dropping frequent tokens suits words, but would drop most of the few tags.
        learnt = Word2Vec(
            texts,
            sg=1,
            vector_size=settings.dim,
            window=settings.window,
            epochs=settings.epochs,
            seed=settings.seed,
            sample=1e-3 if keyed_by == "word" else 0,
            min_count=1,
            workers=1,
        ).wv
    # On little text all vectors share one large component, which tells no two tokens apart.
    vectors = at_glove_scale(learnt.vectors - learnt.vectors.mean(axis=0))
    tokens = "Penn tags" if keyed_by == "tag" else "words"
    return Table(dict(learnt.key_to_index), vectors, f"word2vec on the {tokens} of {corpus}", keyed_by)


def read_corpus(path: Path, tokeniser: Tokeniser, keyed_by: Literal["word", "tag"]) -> list[tuple[str, ...]]:
    """The words or tags of each line. Only those are kept, at eight bytes a token."""
    texts: list[tuple[str, ...]] = []
    lines = _lines(path)
    while batch := list(itertools.islice(lines, _LINES_AT_ONCE)):
        texts += [tokens_of(sentence, keyed_by) for sentence in tokeniser(batch)]
        say(f"{path}: read {len(texts):,} sentences")
    return texts


def _lines(path: Path) -> Iterator[str]:
    if not path.is_file():
        raise UserError(f"{path}: no such text file. Correct the setting `path` under `embeddings`.")
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_LENGTH + 1), ""), 1):
            if "\0" in line or line.encode(errors="ignore").decode() != line:
                raise UserError(f"{path}, line {number}: not UTF-8 text. Unpack the file, or save it as UTF-8.")
            if len(line) > _MAX_LINE_LENGTH:
                raise UserError(
                    f"{path}, line {number}: over {_MAX_LINE_LENGTH:,} characters. Split it into sentences."
                )
            if line.strip():
                yield line
