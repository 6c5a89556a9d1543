"""The `embeddings` section of params.yaml.

Each table has a `path` for DVC to watch. By default it is an earlier stage's output, which stands for the built-in
source even outside a workspace. Any other value names the user's own file.
"""

from collections.abc import Collection
from typing import Annotated, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from mpsim.model.limits import LARGEST_FACTOR, MOST_DIMENSIONS, MOST_THREADS
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import Count, Epochs, Strict

TABLES = ("glove", "paragram", "pos", "learned")  # a stage makes each of these for every task
FASTTEXT = "fasttext"  # this stage makes a table of each size
STAGES = (*TABLES, FASTTEXT)
ENCODER = "encoder"
ENCODERS = (ENCODER, "multilingual", "base_encoder", "minilm_l12", "mpnet", "nli", "reranker")
PPDB_FOLDER = "data/raw/ppdb"
_MOST_NGRAM_VALUES = 2 * 10**9  # 8 GB. fastText's own models have 2 million buckets of 300.
_Dim = Annotated[int, Field(ge=2, le=MOST_DIMENSIONS)]
_Span = Annotated[int, Field(gt=0, le=10_000)]  # in words or letters: no sentence has more
_Factor = Annotated[float, Field(gt=0, le=LARGEST_FACTOR)]


def stage_of(table: str) -> str:
    """The section of the settings that makes a table, which is also its name in `mpsim embed`."""
    return table.partition("-")[0]


class PublicVectors(NamedTuple):
    """A well-known vector file, and the addresses that serve it."""

    title: str
    checksum: str | None
    urls: tuple[str, ...]


PUBLIC_VECTORS = {
    "stanford": PublicVectors(
        "GloVe 840B, from Stanford's archive (Pennington et al. 2014)",
        "sha256:c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
        (
            "https://nlp.stanford.edu/data/glove.840B.300d.zip",
            "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip",
        ),
    ),
    "paragram": PublicVectors(
        "PARAGRAM, the original vectors (Wieting et al. 2015)",
        "md5:b6b66e1e16bf6e08f228f3b6c2147900",
        ("http://ttic.uchicago.edu/~wieting/paragram_vectors.txt",),
    ),
    "fasttext": PublicVectors(
        "fastText, English Wikipedia (Bojanowski et al. 2017)",
        None,
        ("https://dl.fbaipublicfiles.com/fasttext/vectors-wiki/wiki.en.vec",),
    ),
}


class _VectorSettings(Strict):
    """The settings that every embedding table has."""

    path: str

    @property
    def own_file(self) -> str | None:
        return None if self.path in (type(self).model_fields["path"].default, PPDB_FOLDER) else self.path

    @property
    def own_files(self) -> list[str]:
        return [self.own_file] if self.own_file else []


class PretrainedSettings(_VectorSettings):
    """Where a vector file is. `url` is an address or a well-known name; `member` picks a file in a zip archive."""

    url: str | None = None
    checksum: str | None = Field(default=None, pattern=r"^(sha256:[0-9a-f]{64}|md5:[0-9a-f]{32})$")
    member: str | None = None

    @property
    def names_a_file(self) -> bool:
        return bool(self.own_file or self.url)

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is None or url in PUBLIC_VECTORS or url.startswith(("http://", "https://")):
            return url
        raise ValueError(f"expected an http(s) address or one of {', '.join(PUBLIC_VECTORS)}; a file goes in `path`")

    @model_validator(mode="after")
    def _names_one_file(self) -> Self:
        if self.own_file and self.url:
            raise ValueError("set `path` or `url`, not both")
        if (self.checksum or self.member) and not self.names_a_file:
            raise ValueError("`checksum` and `member` describe a file, so set `path` or `url` too")
        return self


class GloveSettings(PretrainedSettings):
    """The table `glove`: by default, the vectors of the downloaded spaCy model."""

    path: str = Field(default="data/raw/spacy", min_length=1)


class ParagramSettings(PretrainedSettings):
    """PARAGRAM-style vectors. All from `dim` on is the recipe to train them, and does not apply to a file."""

    path: str = Field(default="data/raw", min_length=1)  # PPDB_FOLDER means the same, but exists only where it is used
    dim: _Dim = 25
    epochs: Epochs = 3
    batch_size: int = Field(default=100, ge=2, le=10_000)  # a step compares each of its words with each
    learning_rate: _Factor = 0.1
    margin: _Factor = 0.6
    pull: float = Field(default=0.01, ge=0, le=LARGEST_FACTOR)
    seed: int = Field(default=0, ge=0, lt=2**32)


class Word2VecSettings(_VectorSettings):
    """word2vec's recipe. `path` may name a text file to learn from in place of the training sentences."""

    path: str = Field(default="data/prepared", min_length=1)
    dim: _Dim = 100
    window: _Span = 5
    epochs: Epochs = 10
    seed: int = Field(default=0, ge=0, lt=2**32)


class PosSettings(Word2VecSettings):
    """The table `pos`: vectors of part-of-speech tags, learnt by word2vec."""

    dim: _Dim = 200
    epochs: Epochs = 5


class FastTextSettings(PretrainedSettings):
    """fastText vectors. `corpus` may name a text file to learn from; the recipe after it is not for vector files.

    In a workspace, only `tasks` get these tables; with None, all do.
    """

    path: str = Field(default="data/prepared", min_length=1)
    dims: tuple[_Dim, ...] = Field(default=(20, 50, 100, 200, 300), max_length=100)
    tasks: tuple[str, ...] | None = ("sts2017", "sts-past")
    corpus: str = Field(default="data/prepared", min_length=1)
    window: _Span = 5
    epochs: Epochs = 5
    learning_rate: float = Field(default=0.15, gt=0, le=1)
    min_count: Count = 1
    ngrams: tuple[_Span, _Span] = (3, 6)
    buckets: Count = 20_000
    threads: int = Field(default=1, gt=0, le=MOST_THREADS)  # with more, the seed no longer decides the result
    seed: int = Field(default=0, ge=0, lt=2**32 - 1)

    @property
    def own_corpus(self) -> str | None:
        return None if self.corpus == type(self).model_fields["corpus"].default else self.corpus

    @property
    def own_files(self) -> list[str]:
        return [self.own_corpus] if self.own_corpus else super().own_files

    @property
    def tables(self) -> dict[str, int]:
        """Each table's name and size."""
        return {f"{FASTTEXT}-{dim}": dim for dim in self.dims}

    def serves(self, task: str) -> bool:
        return self.tasks is None or task in self.tasks

    @model_validator(mode="after")
    def _is_one_recipe(self) -> Self:
        if self.own_corpus and self.names_a_file:
            raise ValueError("set `corpus` to learn vectors, or `path` or `url` to load them, not both")
        if self.ngrams[0] > self.ngrams[1]:
            raise ValueError("`ngrams` takes the shortest length and then the longest, as in [3, 6]")
        values = self.buckets * max(self.dims, default=0)
        if values > _MOST_NGRAM_VALUES:
            raise ValueError(
                f"`buckets` times the largest of `dims` may be {_MOST_NGRAM_VALUES:,}, and is {values:,}, "
                "which takes too much memory. Lower either"
            )
        return self


class Prompts(Strict):
    """What an encoder reads before a query and before a document. None leaves the model's own.

    Outside a task of ranking, both sentences get `query`.
    """

    query: str | None = None
    document: str | None = None


class EncoderSettings(Strict):
    """A pretrained encoder: a Hugging Face name or a folder. It has no stage, and is opened on first use."""

    model: str = Field(default="sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    prompts: Prompts = Prompts()


class MultilingualSettings(EncoderSettings):
    """The input `multilingual`: a second encoder, by default one for text in many languages."""

    model: str = Field(default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)


class BaseEncoderSettings(EncoderSettings):
    """The input `base_encoder`: a third encoder, by default one of BERT-base's size, for fine-tuning."""

    model: str = Field(default="FacebookAI/roberta-base", min_length=1)


class MiniLML12Settings(EncoderSettings):
    """The input `minilm_l12`: by default the usual encoder's sibling with twice the layers."""

    model: str = Field(default="sentence-transformers/all-MiniLM-L12-v2", min_length=1)


class MPNetSettings(EncoderSettings):
    """The input `mpnet`: by default a sentence encoder of BERT-base's size."""

    model: str = Field(default="sentence-transformers/all-mpnet-base-v2", min_length=1)


class NLISettings(EncoderSettings):
    """The input `nli`: by default a cross-encoder that has learnt whether one sentence entails another."""

    model: str = Field(default="cross-encoder/nli-MiniLM2-L6-H768", min_length=1)


class RerankerSettings(EncoderSettings):
    """The input `reranker`: by default a cross-encoder that has learnt which passage answers a query."""

    model: str = Field(default="cross-encoder/ms-marco-MiniLM-L6-v2", min_length=1)


class EmbeddingSettings(Strict):
    """The settings of every embedding, by its name."""

    glove: GloveSettings = GloveSettings()
    paragram: ParagramSettings = ParagramSettings()
    pos: PosSettings = PosSettings()
    learned: Word2VecSettings = Word2VecSettings()
    fasttext: FastTextSettings = FastTextSettings()
    encoder: EncoderSettings = EncoderSettings()
    multilingual: MultilingualSettings = MultilingualSettings()
    base_encoder: BaseEncoderSettings = BaseEncoderSettings()
    minilm_l12: MiniLML12Settings = MiniLML12Settings()
    mpnet: MPNetSettings = MPNetSettings()
    nli: NLISettings = NLISettings()
    reranker: RerankerSettings = RerankerSettings()

    @property
    def encoders(self) -> dict[str, EncoderSettings]:
        return {name: getattr(self, name) for name in ENCODERS}

    @property
    def names(self) -> tuple[str, ...]:
        """All that a system can name as its input."""
        return (*TABLES, *self.fasttext.tables, *ENCODERS)

    def stored_tables(self, task: str, among: Collection[str] | None = None) -> list[str]:
        """The tables that a workspace can hold for a task, or those of them that are `among` these."""
        tables = [*TABLES, *(self.fasttext.tables if self.fasttext.serves(task) else ())]
        return [table for table in tables if among is None or table in among]

    def sections_of(self, table: str) -> list[str]:
        """The sections whose settings decide a table. Trained PARAGRAM vectors start from `glove`."""
        return ["paragram", "glove"] if table == "paragram" and not self.paragram.names_a_file else [stage_of(table)]

    def reads_a_download(self, table: str) -> bool:
        """Whether a table comes from spaCy's vectors, from PPDB, or from a text that spaCy tags."""
        if table in ("glove", "paragram"):
            return not getattr(self, table).names_a_file
        return table == "pos" and bool(self.pos.own_file)

    def planned_dim(self, name: str) -> int | None:
        """The size of a table's vectors. None for pretrained ones, whose file decides it."""
        own = {"pos": self.pos.dim, "learned": self.learned.dim, **self.fasttext.tables}
        return self.paragram.dim if name == "paragram" and not self.paragram.names_a_file else own.get(name)

    def check_name(self, name: str) -> None:
        if name not in self.names:
            stage, _, size = name.partition("-")
            remedy = f"Add {size} to embeddings.fasttext.dims." if stage == FASTTEXT and size.isdigit() else ""
            raise UserError(f"There are no vectors named '{name}'. {remedy or suggestion(name, self.names)}")
