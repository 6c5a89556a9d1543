"""The system `aligner` of Arroyo-Fernández and Meza (2017): by their paper, by their code, or in our variant.

Its equations are in model/semeval/alignment.py. The first two forms compare triples (NP, VP, NP), which are read off a
dependency parse here, in place of CoreNLP's OpenIE.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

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

from .inputs import word_vectors
from .interface import Model, Needs, Runtime, System, Training
from .measure import MeasureModel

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
# spaCy's dependency relations, by their part in a triple.
_SUBJECT = {"nsubj", "nsubjpass"}
_OBJECT = {"dobj", "dative", "attr", "acomp", "oprd"}
_PREPOSITION = {"prep", "agent", "dative"}
_PART_OF_VERB = {"aux", "auxpass", "neg", "prt"}
_DESCRIBES_NOUN = {"acl", "relcl"}
_SHARES_SUBJECT = {"conj", "xcomp", "advcl"}
_RELATIVE_PRONOUNS = {"WP", "WDT"}

Phrase = tuple[int, ...]  # positions of words, in order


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
class Alignment:
    """The similarity of each pair, by the alignment that the settings name."""

    settings: Aligner
    words: _Words

    def __call__(self, pairs: Pairs[Sentence], tables: Tables) -> list[float]:
        alignments = {"best_match": self._best_match, "cross": self._cross, "phrases": self._phrases}
        align = alignments[self.settings.alignment]
        return [align(a, b, tables) if a.words and b.words else 0.0 for a, b in zip(pairs.a, pairs.b, strict=True)]

    def weighted_vectors(self, words: list[str], tables: Tables) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """The words' vectors and weights. Rare words weigh more, and so do long vectors, which tend to be specific."""
        vectors, half = self._vectors(words, tables), self.settings.common_share
        shares = np.array([self.words.shares.get(word, 0.0) for word in words])
        return vectors, np.linalg.norm(vectors, axis=1) * half / (half + shares)

    def _best_match(self, a: Sentence, b: Sentence, tables: Tables) -> float:
        words_a, words_b = _content_words(a), _content_words(b)
        vectors_a, weights_a = self.weighted_vectors(words_a, tables)
        vectors_b, weights_b = self.weighted_vectors(words_b, tables)
        similarities = np.where(_different_numbers(words_a, words_b), 0, theta(vectors_a, vectors_b))
        return best_match(similarities, weights_a, weights_b, self.settings.floor)

    def _cross(self, a: Sentence, b: Sentence, tables: Tables) -> float:
        def embedded(sentence: Sentence) -> Categories:
            return Categories(*(self._vectors(words, tables) for words in _verbs_and_nouns(sentence)))

        return s_f(embedded(a), embedded(b))

    def _phrases(self, a: Sentence, b: Sentence, tables: Tables) -> float:
        """Every phrase of one sentence against every phrase of the other, whatever their parts in their triples."""
        for name in self.settings.inputs:
            if not isinstance(tables[name], SubwordTable):
                raise UserError(
                    f"aligner: {_NEEDS_NGRAMS}, and {name} has none. Use a .bin file, or learn the vectors."
                )
        return mean_theta(self._vectors(phrase_tokens(a), tables), self._vectors(phrase_tokens(b), tables))

    def _vectors(self, words: list[str], tables: Tables) -> NDArray[np.float32]:
        return word_vectors(words, tables, self.settings.inputs)


class AlignerModel(MeasureModel):
    """An alignment on the target's scale. It saves the word counts that it weighs by."""

    measure: Alignment

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """The sum of each sentence's content words, weighted as in the best match."""
        weighted = (self.measure.weighted_vectors(_content_words(sentence), tables) for sentence in sentences)
        return np.array([weights @ unit_rows(vectors) for vectors, weights in weighted], np.float32)

    def save(self, folder: Path) -> None:
        super().save(folder)
        write_stored(self.measure.words, folder / _FILE)


class AlignerSystem(System):
    """Scores a pair by how well its words match."""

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

    def fit(self, training: Training, runtime: Runtime) -> Model:
        words = _Words(shares=_shares(training.train) if self.settings.aligner.alignment == "best_match" else {})
        return AlignerModel.fit(Alignment(self.settings.aligner, words), training, runtime)

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        words = read_stored(_Words, folder / _FILE, "")
        return AlignerModel.load(Alignment(self.settings.aligner, words), folder, target)


def _verbs_and_nouns(sentence: Sentence) -> tuple[list[str], list[str]]:
    """The verbs and the nouns of its triples. In a sentence that has none, each word stands as both."""
    found = triples(sentence)
    in_verb_phrases = sorted({at for triple in found for at in triple.predicate})
    in_noun_phrases = sorted({at for triple in found for at in triple.subject + triple.object})
    verbs = [sentence.words[at] for at in in_verb_phrases if sentence.tags[at].startswith("VB")]
    nouns = [sentence.words[at] for at in in_noun_phrases if sentence.tags[at] in _NOUN_TAGS]
    return (verbs, nouns) if verbs and nouns else (_words(sentence), _words(sentence))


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
    """Its content words, each once and in lower case. A sentence without any keeps its function words."""
    words = list(dict.fromkeys(word.lower() for word in _words(sentence)))
    return [word for word in words if word not in _FUNCTION_WORDS] or words


def _words(sentence: Sentence) -> list[str]:
    """Its words without the punctuation, unless there is nothing else."""
    return [word for word in sentence.words if _is_spelt(word) or _EMOJI.match(word)] or list(sentence.words)


def _is_spelt(word: str) -> bool:
    return any(map(str.isalnum, word))


class Triple(NamedTuple):
    """A clause as its subject, predicate and object."""

    subject: Phrase
    predicate: Phrase
    object: Phrase


def triples(sentence: Sentence) -> list[Triple]:
    """A triple for each object of each verb that has a subject. A sentence without a parse has none."""
    parse = _Parse(sentence)
    verbs = [word for word in range(len(sentence.heads)) if sentence.tags[word].startswith("VB")]
    return [
        Triple(parse.noun_phrase(subject), parse.verb_phrase(verb, link), parse.noun_phrase(noun))
        for verb, subject in zip(verbs, map(parse.subject, verbs), strict=True)
        if subject is not None
        for link, noun in parse.objects(verb)
    ]


def phrase_tokens(sentence: Sentence) -> list[str]:
    """The three phrases of each triple or, without any, the whole sentence. Underscores join the words of each."""
    phrases: list[Phrase] = [phrase for triple in triples(sentence) for phrase in triple]
    return ["_".join(sentence.words[at] for at in phrase) for phrase in phrases] or ["_".join(sentence.words)]


class _Parse:
    """A sentence's dependency tree."""

    def __init__(self, sentence: Sentence) -> None:
        self._tags, self._heads, self._relations = sentence.tags, sentence.heads, sentence.relations
        self._children: list[list[int]] = [[] for _ in sentence.heads]
        for word, head in enumerate(sentence.heads):
            if word != head:
                self._children[head].append(word)

    def subject(self, verb: int) -> int | None:
        """The verb's own subject, the noun that it describes ("a man riding"), or a shared one ("sits and reads")."""
        while not self._dependents(verb, _SUBJECT) and self._relations[verb] in _SHARES_SUBJECT:
            verb = self._heads[verb]
        own = self._dependents(verb, _SUBJECT)
        if self._relations[verb] in _DESCRIBES_NOUN and (not own or self._tags[own[0]] in _RELATIVE_PRONOUNS):
            return self._heads[verb]
        return own[0] if own else None

    def objects(self, verb: int) -> Iterator[tuple[Phrase, int]]:
        """Each object's head, after the preposition that links it to the verb, if any."""
        for word in self._dependents(verb, _OBJECT | _PREPOSITION):
            nouns = self._dependents(word, {"pobj"})
            if nouns:
                yield (word,), nouns[0]
            elif self._relations[word] in _OBJECT:
                yield (), word

    def verb_phrase(self, verb: int, link: Phrase) -> Phrase:
        return tuple(sorted([verb, *self._dependents(verb, _PART_OF_VERB), *link]))

    def noun_phrase(self, head: int) -> Phrase:
        """The head and all below it, but for punctuation and clauses, which make triples of their own."""
        left_out = {"punct", *_DESCRIBES_NOUN}
        words = [head]
        for word in words:  # the list grows as it is walked
            words += [child for child in self._children[word] if self._relations[child] not in left_out]
        return tuple(sorted(words))

    def _dependents(self, head: int, relations: Set[str]) -> list[int]:
        return [word for word in self._children[head] if self._relations[word] in relations]
