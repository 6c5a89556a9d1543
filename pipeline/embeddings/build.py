"""Build the vectors of a given name for a task's training pairs, and store them for that task."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.data.corpora.catalogue import DownloadSource
from mpsim.pipeline.data.corpora.download import corpus_files, corpus_title
from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.data.tokeniser import Tokeniser

from .learned import read_corpus, read_word_pairs, streamed_words, train_fasttext, train_paragram, train_word2vec
from .pretrained import VectorSource, file_source, model_source, open_source, sized_source
from .settings import EmbeddingSettings, EncoderSettings, FastTextSettings, Word2VecSettings
from .table import EmbeddingTable, KeyedBy, load_table, save_table
from .transformer.pretrained_encoder import EncoderSource, PretrainedEncoder, open_encoder

logger = logging.getLogger(__name__)

TableOrEncoder = EmbeddingTable | PretrainedEncoder
EmbeddingSource = VectorSource | EncoderSource | None  # what was trained here has none, and exists nowhere else

TAGGED = frozenset({"pos"})  # the tables that need tagged sentences
_SOURCE_FILE = "source.json"
_OWN_SENTENCES = "the task's training sentences"


@dataclass(frozen=True)
class FullEmbedding:
    """An embedding with its whole vocabulary, as a saved model needs it, and the `source` to open it from again."""

    table: TableOrEncoder
    source: EmbeddingSource = None


_Builder = Callable[[Pairs[Sentence]], FullEmbedding]


def build_embedding(
    name: str,
    train: Pairs[Sentence],
    settings: EmbeddingSettings,
    source: DownloadSource = "public",
    folder: Path = Path(),
) -> FullEmbedding:
    """Any input that a system can name. Relative paths in `settings` start at `folder`."""
    return embedding_builder(name, settings, source, folder)(train)


def embedding_builder(name: str, settings: EmbeddingSettings, source: DownloadSource, folder: Path) -> _Builder:
    """Do the work that all tasks share, and return the function from a task's training pairs to its vectors."""
    settings.check_name(name)
    match name:
        case "glove":
            shared = _pretrained(_glove_source(settings, source, folder), folder)
        case "paragram":
            shared = _paragram(settings, source, folder)
        case _ if name in settings.encoders:
            shared = build_encoder(settings.encoders[name], folder)
        case "pos":
            return _word2vec(settings.pos, "tag", source, folder)
        case "learned":
            return _word2vec(settings.learned, "word", source, folder)
        case _:
            return _fasttext(settings.fasttext, settings.fasttext.tables[name], folder)
    return lambda train: shared


def build_encoder(settings: EncoderSettings, folder: Path) -> FullEmbedding:
    encoder = open_encoder(settings.model, folder, prompts=settings.prompts)
    local = folder / Path(settings.model).expanduser()
    name = str(local.resolve()) if local.is_dir() else settings.model
    source = EncoderSource(
        description=encoder.source,
        checksum=encoder.digest,
        encoder=name,
        modules=encoder.modules_digest,
        prompts=encoder.prompts,
    )
    return FullEmbedding(encoder, source)


def save_for_task(name: str, embedding: FullEmbedding, task: Task, folder: Path) -> None:
    """Store a table. Of pretrained vectors, only the task's own words are stored, beside the name of their source."""
    table = embedding.table
    assert isinstance(table, EmbeddingTable)  # an encoder is never stored
    keys = table.keys_of(task.sentences())
    save_table(table.subset(keys) if embedding.source else table, folder)
    if embedding.source:
        write_stored(embedding.source, folder / _SOURCE_FILE)
    known = table.count_known(keys)
    logger.info(f"{name} for {task.name}: {known:,} of {len(keys):,} {table.keyed_by}s, {table.dim}-d. {table.source}")


def load_in_full(folder: Path, root: Path) -> FullEmbedding:
    """The whole table behind a folder of `save_for_task`. A vector file's relative path starts at `root`."""
    if not (folder / _SOURCE_FILE).exists():
        return FullEmbedding(load_table(folder))
    source = read_stored(VectorSource, folder / _SOURCE_FILE, "Make the table again with `mpsim embed TABLE`.")
    return _pretrained(source, root)


def _pretrained(source: VectorSource, folder: Path) -> FullEmbedding:
    return FullEmbedding(open_source(source, folder), source)


def _glove_source(settings: EmbeddingSettings, source: DownloadSource, folder: Path) -> VectorSource:
    return file_source(settings.glove, folder) if settings.glove.names_a_file else model_source(obtain_model(source))


def _paragram(settings: EmbeddingSettings, source: DownloadSource, folder: Path) -> FullEmbedding:
    if settings.paragram.names_a_file:
        return _pretrained(file_source(settings.paragram, folder), folder)
    (file,) = corpus_files("ppdb", source).values()
    start = open_source(_glove_source(settings, source, folder), folder)
    return FullEmbedding(train_paragram(read_word_pairs(file), start, settings.paragram, corpus_title("ppdb", source)))


def _word2vec(settings: Word2VecSettings, keyed_by: KeyedBy, source: DownloadSource, folder: Path) -> _Builder:
    if settings.own_file is None:
        return lambda train: FullEmbedding(train_word2vec(_distinct(train), keyed_by, settings, _OWN_SENTENCES))
    corpus = folder / Path(settings.own_file).expanduser()
    tokeniser = Tokeniser(model_folder(obtain_model(source)) if keyed_by == "tag" else None)
    shared = FullEmbedding(train_word2vec(read_corpus(corpus, tokeniser), keyed_by, settings, corpus.name))
    return lambda train: shared


def _fasttext(settings: FastTextSettings, dim: int, folder: Path) -> _Builder:
    def from_training_sentences(train: Pairs[Sentence]) -> FullEmbedding:
        texts = [[word.lower() for word in sentence.words] for sentence in _distinct(train)]
        return FullEmbedding(train_fasttext(texts, dim, settings, _OWN_SENTENCES))

    if settings.names_a_file:
        shared = _pretrained(sized_source(file_source(settings, folder), dim, folder), folder)
    elif settings.own_corpus:
        corpus = folder / Path(settings.own_corpus).expanduser()
        shared = FullEmbedding(train_fasttext(streamed_words(corpus), dim, settings, corpus.name))
    else:
        return from_training_sentences
    return lambda train: shared


def _distinct(pairs: Pairs[Sentence]) -> list[Sentence]:
    return list(dict.fromkeys(pairs.sentences))
