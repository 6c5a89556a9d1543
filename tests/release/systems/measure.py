"""A measure on word vectors, written against the public interface."""

from mpsim.systems import MeasureSystem, Needs, word_vectors


class Nearest(MeasureSystem):
    def needs(self):
        return Needs(("glove",))

    def similarities(self, pairs, tables, runtime):
        for a, b in zip(pairs.a, pairs.b, strict=True):
            first, second = (word_vectors(sentence.words, tables, ["glove"]) for sentence in (a, b))
            yield -float(abs(first[:, None] - second).mean(axis=2).min(axis=1).mean())
