"""Predicates of the form (NP, VP, NP), read off a dependency parse in place of CoreNLP's OpenIE."""

from collections.abc import Iterator, Set
from typing import NamedTuple

from mpsim.pipeline.data.pairs import Sentence

_SUBJECT = {"nsubj", "nsubjpass"}
_OBJECT = {"dobj", "dative", "attr", "acomp", "oprd"}
_PREPOSITION = {"prep", "agent", "dative"}
_PART_OF_VERB = {"aux", "auxpass", "neg", "prt"}
_DESCRIBES_NOUN = {"acl", "relcl"}
_SHARES_SUBJECT = {"conj", "xcomp", "advcl"}
_RELATIVE_PRONOUNS = {"WP", "WDT"}

Phrase = tuple[int, ...]  # positions of words, in order


class Triple(NamedTuple):
    """A clause as its subject, predicate and object."""

    subject: Phrase
    predicate: Phrase
    object: Phrase


def triples(sentence: Sentence) -> list[Triple]:
    """One for each object of each verb that has a subject. A sentence without a parse has none."""
    parse = _Parse(sentence)
    return [
        Triple(parse.noun_phrase(subject), parse.verb_phrase(verb, link), parse.noun_phrase(noun))
        for verb in range(len(sentence.heads))
        if sentence.tags[verb].startswith("VB") and (subject := parse.subject(verb)) is not None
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
        """Its own, the noun that it describes ("a man riding"), or that of the verb it follows ("sits and reads")."""
        while not (own := self._dependents(verb, _SUBJECT)) and self._relations[verb] in _SHARES_SUBJECT:
            verb = self._heads[verb]
        if self._relations[verb] in _DESCRIBES_NOUN and (not own or self._tags[own[0]] in _RELATIVE_PRONOUNS):
            return self._heads[verb]
        return own[0] if own else None

    def objects(self, verb: int) -> Iterator[tuple[Phrase, int]]:
        """Each object's head, after the preposition that links it to the verb, if any."""
        for word in self._dependents(verb, _OBJECT | _PREPOSITION):
            if nouns := self._dependents(word, {"pobj"}):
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
