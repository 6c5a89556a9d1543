"""The aligner of Arroyo-Fernández and Meza (2017), by their paper or their code, and our variant, as a `System`."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from mpsim.model.limits import LARGEST_FACTOR
from mpsim.model.semeval.alignment import Categories, best_match, mean_theta, s_f, theta
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.table import SubwordTable, unit_rows

from .common.measure import Measure, MeasureModel, word_vectors
from .common.triples import phrase_tokens, triples
from .interface import Model, Needs, Runtime, System, Training

_FILE = "words.json"
_NEEDS_NGRAMS = "the alignment 'phrases' makes its vectors from fastText's character n-grams"
_NOUN_TAGS = {"NN", "NNS", "NNP", "NNPS", "PRP"}
_EMOJI = re.compile(r"[\u231a-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]|:-?[()]")  # or :) or :(
# A list does nearly as well as tags, and spares our variant the tagger. Negations and numbers count as content.
_FUNCTION_WORDS = {
    *("a", "an", "the", "this", "that", "these", "those", "some", "there", "who", "which", "and", "or"),
    *("of", "to", "in", "into", "on", "at", "by", "for", "with", "from", "as"),
    *("i", "me", "my", "you", "your", "he", "him", "his", "she", "her", "it", "its"),
    *("we", "us", "our", "they", "them", "their"),
    *("be", "am", "is", "are", "was", "were", "been", "being", "'m", "'s", "'re"),
    *("have", "has", "had", "having", "'ve", "do", "does", "did"),
}


class Aligner(Strict):
    """The `aligner` section of params.yaml."""

    inputs: tuple[str, ...] = Field(default=("glove",), min_length=1)
    # Ours; the paper's equation 1; and what its authors' code computes. Only ours reads the settings below.
    alignment: Literal["best_match", "cross", "phrases"] = "best_match"
    floor: float = Field(default=0.2, ge=0, lt=1)  # a cosine up to this is no match
    common_share: float = Field(default=0.03, gt=0, le=LARGEST_FACTOR)  # a word this common weighs half

    @model_validator(mode="after")
    def _phrases_have_ngrams(self) -> Self:
        if self.alignment == "phrases" and not all(name.startswith("fasttext-") for name in self.inputs):
            raise ValueError(f"{_NEEDS_NGRAMS}. Set inputs to [fasttext-200], or another size")
        return self


class _Words(Versioned):
    """How common each word was in the training, as stored."""

    shares: dict[str, float]  # of the training sentences that hold each content word


@dataclass(frozen=True)
class _Model:
    """A fitted aligner: its measure, and the word counts that it weighs by."""

    measured: MeasureModel
    words: _Words
    aligner: Aligner

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        return self.measured.predict(pairs, tables)

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """The sum of each sentence's content words, weighted as in the best match."""
        sums = []
        for words in map(_content_words, sentences):
            vectors = word_vectors(words, tables, self.aligner.inputs)
            sums.append(_weights(self.aligner, self.words.shares, words, vectors) @ unit_rows(vectors))
        return np.array(sums, np.float32)

    def save(self, folder: Path) -> None:
        self.measured.save(folder)
        write_stored(self.words, folder / _FILE)


class AlignerSystem(System):
    """The system `aligner`, which scores a pair by how well its words match."""

    version = "6e7e349d6e327fcf"

    class Settings(Strict):
        aligner: Aligner = Aligner()

    settings: Settings

    def needs(self) -> Needs:
        own = self.settings.aligner
        return Needs(own.inputs, parse=own.alignment != "best_match", whole_tables=own.alignment == "phrases")

    def unused_settings(self) -> dict[str, str]:
        keys = ["aligner.floor", "aligner.common_share"] if self.settings.aligner.alignment != "best_match" else []
        return dict.fromkeys(keys, "reads it only with the alignment best_match")

    def uses_gpu(self) -> bool:
        return False

    def corrections(self, target: Target, sentences: Sequence[Sentence]) -> list[str]:
        words = {word for sentence in sentences for word in sentence.words}
        return ["emoji"] if any(_EMOJI.match(word) and not _is_spelt(word) for word in words) else []

    def fit(self, training: Training, runtime: Runtime) -> Model:
        words = _Words(shares=_shares(training.train) if self.settings.aligner.alignment == "best_match" else {})
        return _Model(
            MeasureModel.fit(_measure(self.settings.aligner, words), training, runtime), words, self.settings.aligner
        )

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        words = read_stored(_Words, folder / _FILE, "")
        return _Model(
            MeasureModel.load(_measure(self.settings.aligner, words), folder, target), words, self.settings.aligner
        )


def _measure(aligner: Aligner, words: _Words) -> Measure:
    align: Callable[[Sentence, Sentence, Tables], float] = {
        "best_match": partial(_best_match, aligner, words.shares),
        "cross": partial(_cross, aligner),
        "phrases": partial(_phrases, aligner),
    }[aligner.alignment]

    def similarities(pairs: Pairs[Sentence], tables: Tables) -> list[float]:
        return [align(a, b, tables) if a.words and b.words else 0.0 for a, b in zip(pairs.a, pairs.b, strict=True)]

    return similarities


def _cross(aligner: Aligner, a: Sentence, b: Sentence, tables: Tables) -> float:
    def embedded(sentence: Sentence) -> Categories:
        return Categories(*(word_vectors(words, tables, aligner.inputs) for words in _verbs_and_nouns(sentence)))

    return s_f(embedded(a), embedded(b))


def _verbs_and_nouns(sentence: Sentence) -> tuple[list[str], list[str]]:
    """Those of its triples. A sentence that yields none is embedded word by word, and each word stands as both."""
    found = triples(sentence)
    in_verb_phrases = sorted({at for triple in found for at in triple.predicate})
    in_noun_phrases = sorted({at for triple in found for at in triple.subject + triple.object})
    verbs = [sentence.words[at] for at in in_verb_phrases if sentence.tags[at].startswith("VB")]
    nouns = [sentence.words[at] for at in in_noun_phrases if sentence.tags[at] in _NOUN_TAGS]
    return (verbs, nouns) if verbs and nouns else (_words(sentence), _words(sentence))


def _phrases(aligner: Aligner, a: Sentence, b: Sentence, tables: Tables) -> float:
    """Every phrase of one sentence against every phrase of the other, whatever their parts in their triples."""
    for name in aligner.inputs:
        if not isinstance(tables[name], SubwordTable):
            raise UserError(f"aligner: {_NEEDS_NGRAMS}, and {name} has none. Use a .bin file, or learn the vectors.")
    return mean_theta(*(word_vectors(phrase_tokens(sentence), tables, aligner.inputs) for sentence in (a, b)))


def _best_match(aligner: Aligner, shares: Mapping[str, float], a: Sentence, b: Sentence, tables: Tables) -> float:
    weights = partial(_weights, aligner, shares)
    words_a, words_b = _content_words(a), _content_words(b)
    vectors_a, vectors_b = (word_vectors(words, tables, aligner.inputs) for words in (words_a, words_b))
    similarities = np.where(_different_numbers(words_a, words_b), 0, theta(vectors_a, vectors_b))
    return best_match(similarities, weights(words_a, vectors_a), weights(words_b, vectors_b), aligner.floor)


def _weights(
    aligner: Aligner, shares: Mapping[str, float], words: list[str], vectors: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Rare words weigh more, and so do long vectors, which tend to be those of specific words."""
    share = np.array([shares.get(word, 0.0) for word in words])
    return np.asarray(np.linalg.norm(vectors, axis=1) * aligner.common_share / (aligner.common_share + share))


def _different_numbers(a: list[str], b: list[str]) -> NDArray[np.bool_]:
    """[words of a, words of b]. The vectors of 1987 and 1989 are nearly the same, and their meanings are not."""
    numbers_a, numbers_b = ([any(map(str.isdigit, word)) for word in words] for words in (a, b))
    different: NDArray[np.bool_] = np.not_equal.outer(np.array(a, object), np.array(b, object))
    return different & np.outer(numbers_a, numbers_b)


def _shares(pairs: Pairs[Sentence]) -> dict[str, float]:
    sentences = dict.fromkeys(pairs.sentences)
    counts = Counter(word for sentence in sentences for word in _content_words(sentence))
    return {word: count / len(sentences) for word, count in counts.items()}


def _content_words(sentence: Sentence) -> list[str]:
    """Each once, in lower case. A sentence without any keeps its function words."""
    words = list(dict.fromkeys(word.lower() for word in _words(sentence)))
    return [word for word in words if word not in _FUNCTION_WORDS] or words


def _words(sentence: Sentence) -> list[str]:
    """Without punctuation, unless there is nothing else."""
    return [word for word in sentence.words if _is_spelt(word) or _EMOJI.match(word)] or list(sentence.words)


def _is_spelt(word: str) -> bool:
    return any(map(str.isalnum, word))
