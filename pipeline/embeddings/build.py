"""Build a named table for a task's training pairs, in a workspace or outside one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mpsim.pipeline.data.corpora.download import corpus_files, corpus_title
from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.settings import Source
from mpsim.pipeline.data.tokeniser import Tokeniser

from .learned.corpus import read_corpus, streamed_words
from .learned.fasttext import train_fasttext
from .learned.paragram import read_word_pairs, train_paragram
from .learned.word2vec import tokens_of, train_word2vec
from .pretrained.sources import VectorSource, file_source, model_source, open_source, sized_source
from .settings import EmbeddingSettings, FastTextSettings, PretrainedSettings, Word2VecSettings
from .table import EmbeddingTable

TAGGED = frozenset({"pos"})  # the tables that need tagged sentences
_OWN_SENTENCES = "the task's training sentences"


@dataclass(frozen=True)
class Vectors:
    """A whole table. Without a `source` to open it from again, it was trained here and exists nowhere else."""

    table: EmbeddingTable
    source: VectorSource | None = None


def build_vectors(
    name: str, train: Pairs[Sentence], settings: EmbeddingSettings, source: Source = "public", folder: Path = Path()
) -> Vectors:
    """`source` says where the built-in inputs come from. Relative paths in `settings` start at `folder`."""
    return vector_builder(name, settings, source, folder)(train)


def vector_builder(
    name: str, settings: EmbeddingSettings, source: Source, folder: Path
) -> Callable[[Pairs[Sentence]], Vectors]:
    """Do the work that all tasks share, and return the function from a task's training pairs to its vectors."""
    settings.check_name(name)
    match name:
        case "glove":
            shared = _glove(settings, source, folder)
        case "paragram":
            shared = _paragram(settings, source, folder)
        case "pos":
            return _word2vec(settings.pos, "tag", source, folder)
        case "learned":
            return _word2vec(settings.learned, "word", source, folder)
        case _:
            return _fasttext(settings.fasttext, settings.fasttext.tables[name], folder)
    return lambda train: shared


def _from_file(settings: PretrainedSettings, folder: Path) -> Vectors:
    file = file_source(settings, folder)
    return Vectors(open_source(file, folder), file)


def _glove(settings: EmbeddingSettings, source: Source, folder: Path) -> Vectors:
    if settings.glove.names_a_file:
        return _from_file(settings.glove, folder)
    model = model_source(obtain_model(source))
    return Vectors(open_source(model), model)


def _paragram(settings: EmbeddingSettings, source: Source, folder: Path) -> Vectors:
    if settings.paragram.names_a_file:
        return _from_file(settings.paragram, folder)
    (file,) = corpus_files("ppdb", source).values()
    start = _glove(settings, source, folder).table
    return Vectors(train_paragram(read_word_pairs(file), start, settings.paragram, corpus_title("ppdb", source)))


def _word2vec(
    settings: Word2VecSettings, keyed_by: Literal["word", "tag"], source: Source, folder: Path
) -> Callable[[Pairs[Sentence]], Vectors]:
    def from_training_sentences(train: Pairs[Sentence]) -> Vectors:
        texts = [tokens_of(sentence, keyed_by) for sentence in _distinct(train)]
        return Vectors(train_word2vec(texts, keyed_by, settings, _OWN_SENTENCES))

    if settings.own_file is None:
        return from_training_sentences
    corpus = folder / Path(settings.own_file).expanduser()
    tokeniser = Tokeniser(model_folder(obtain_model(source)) if keyed_by == "tag" else None)
    texts = [tokens_of(sentence, keyed_by) for sentence in read_corpus(corpus, tokeniser)]
    shared = Vectors(train_word2vec(texts, keyed_by, settings, corpus.name))
    return lambda train: shared


def _fasttext(settings: FastTextSettings, dim: int, folder: Path) -> Callable[[Pairs[Sentence]], Vectors]:
    def from_training_sentences(train: Pairs[Sentence]) -> Vectors:
        texts = [[word.lower() for word in sentence.words] for sentence in _distinct(train)]
        return Vectors(train_fasttext(texts, dim, settings, _OWN_SENTENCES))

    if settings.names_a_file:
        file = sized_source(file_source(settings, folder), dim, folder)
        shared = Vectors(open_source(file, folder), file)
    elif settings.own_corpus:
        corpus = folder / Path(settings.own_corpus).expanduser()
        shared = Vectors(train_fasttext(streamed_words(corpus), dim, settings, corpus.name))
    else:
        return from_training_sentences
    return lambda train: shared


def _distinct(pairs: Pairs[Sentence]) -> list[Sentence]:
    return list(dict.fromkeys(pairs.sentences))
