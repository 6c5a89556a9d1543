"""Sentence vectors by doc2vec (Le and Mikolov, 2014): gensim's PV-DBOW, with an inference that always repeats."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from gensim.models.doc2vec_inner import train_document_dbow
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from threadpoolctl import threadpool_limits

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.pairs import Sentence

from .table import at_glove_scale, unit_rows, unknown_vector

WEIGHTS, DESCRIPTION = "doc2vec.safetensors", "doc2vec.json"

# Hierarchical softmax without subsampling draws no random numbers, and one worker repeats its result.
_PV_DBOW = {"dm": 0, "hs": 1, "negative": 0, "sample": 0, "min_count": 1, "sorted_vocab": 0, "workers": 1}
_LEARNING_RATE = 0.1
_INFERENCE_RATES = np.linspace(0.1, 0.01, 10).tolist()  # one for each pass over a sentence
_SHRINKAGE = 0.1  # this share of the mean variance is added in every direction, so that whitening magnifies no noise

Words = tuple[str, ...]


class _Vocabulary(Versioned):
    """A doc2vec model's words with their counts, as stored."""

    counts: list[tuple[str, int]]


@dataclass(frozen=True, eq=False)
class SentenceVectors:
    """A doc2vec model. On little text its vectors crowd together, so `centre` and `whitening` spread them out."""

    doc2vec: Doc2Vec
    centre: NDArray[np.float32]  # [dim]
    whitening: NDArray[np.float32]  # [dim, dim]

    @classmethod
    def learn(cls, sentences: Iterable[Sentence], dim: int, epochs: int, seed: int) -> "SentenceVectors":
        texts = list(dict.fromkeys(map(_words, sentences)))
        if len({word for words in texts for word in words}) < 2:
            raise UserError("doc2vec needs two or more different words in the training sentences. Add more pairs.")
        documents = [TaggedDocument(words, [number]) for number, words in enumerate(texts)]
        with threadpool_limits(1):
            doc2vec = Doc2Vec(
                documents, vector_size=dim, epochs=epochs, alpha=_LEARNING_RATE, seed=seed % 2**32, **_PV_DBOW
            )
            inferred = _infer(doc2vec, texts)
            centre = inferred.mean(axis=0)
            return cls(doc2vec, centre, _whitening(inferred - centre))

    def embed(self, sentences: Iterable[Sentence]) -> NDArray[np.float32]:
        """[sentences, dim]. Training sentences are inferred like any other, so that a network sees one kind."""
        texts = list(map(_words, sentences))
        vectors = at_glove_scale((_infer(self.doc2vec, texts) - self.centre) @ self.whitening)
        # gensim skips unknown words. Here each adds its fixed noise, as one term in a sum of unrelated word vectors.
        for vector, words in zip(vectors, texts, strict=True):
            unknown = [word for word in words if word not in self.doc2vec.wv]
            vector *= (len(words) - len(unknown)) ** 0.5
            vector += sum(unknown_vector(word, len(vector)) for word in unknown)
        return at_glove_scale(vectors)

    def save(self, folder: Path) -> None:
        words = self.doc2vec.wv
        counts = [(word, int(words.get_vecattr(word, "count"))) for word in words.index_to_key]
        save_file({"tree": self.doc2vec.syn1, "centre": self.centre, "whitening": self.whitening}, folder / WEIGHTS)
        write_stored(_Vocabulary(counts=counts), folder / DESCRIPTION)

    @classmethod
    def load(cls, folder: Path, dim: int) -> "SentenceVectors":
        vocabulary = read_stored(_Vocabulary, folder / DESCRIPTION, "Copy the model again.")
        try:
            weights = load_file(folder / WEIGHTS)
        except SafetensorError as error:
            raise ValueError(f"{WEIGHTS} is damaged: {error}") from None
        doc2vec = Doc2Vec(vector_size=dim, **_PV_DBOW)
        doc2vec.build_vocab_from_freq(dict(vocabulary.counts))  # the same counts in the same order give the same tree
        # gensim reads its weights through a bare pointer.
        shapes = {"tree": doc2vec.syn1.shape, "centre": (dim,), "whitening": (dim, dim)}
        if {name: value.shape for name, value in weights.items() if value.dtype == np.float32} != shapes:
            raise ValueError(f"{WEIGHTS} doesn't fit {DESCRIPTION} or the settings")
        doc2vec.syn1 = weights["tree"]
        return cls(doc2vec, weights["centre"], weights["whitening"])


def _words(sentence: Sentence) -> Words:
    return tuple(word.lower() for word in sentence.words)


def _infer(doc2vec: Doc2Vec, texts: Sequence[Words]) -> NDArray[np.float32]:
    """Unit vectors. `infer_vector` would start from Python's hash of the text, which changes with each process."""
    vectors, unlocked = np.zeros((len(texts), doc2vec.vector_size), np.float32), np.ones(1, np.float32)
    work = np.zeros(doc2vec.vector_size, np.float32)  # given none, gensim writes to a buffer that it has freed
    for row, words in enumerate(texts):
        for rate in _INFERENCE_RATES:
            train_document_dbow(
                doc2vec, words, [row], rate, work,
                learn_words=False, learn_hidden=False, doctag_vectors=vectors, doctags_lockf=unlocked,
            )  # fmt: skip
    return unit_rows(vectors)


def _whitening(centred: NDArray[np.float32]) -> NDArray[np.float32]:
    """The inverse square root of the covariance."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    spreads = np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-12)
    return np.ascontiguousarray(axes / spreads @ axes.T, np.float32)
