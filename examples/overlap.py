"""A whole system in one file: the share of their words that two sentences have in common.

mpsim train pairs.csv --system overlap.py --set overlap.prefix=4 --out my-model
"""

from pydantic import PositiveInt

from mpsim.systems import MeasureSystem, Pairs, Runtime, Section, Sentence, Tables


class OverlapSettings(Section):
    lowercase: bool = True
    prefix: PositiveInt | None = 5  # compare only so many letters of a word: a poor man's stemmer


class Overlap(MeasureSystem):
    """mpsim fits a line from this measure to the labels' scale, and saves it."""

    class Settings(Section):
        overlap: OverlapSettings = OverlapSettings()

    def similarities(self, pairs: Pairs[Sentence], tables: Tables, runtime: Runtime) -> list[float]:
        return [dice(self.stems(a), self.stems(b)) for a, b in zip(pairs.a, pairs.b, strict=True)]

    def stems(self, sentence: Sentence) -> set[str]:
        own = self.settings.overlap
        words = (word.lower() if own.lowercase else word for word in sentence.words if word.isalnum())
        return {word[: own.prefix] for word in words}


def dice(a: set[str], b: set[str]) -> float:
    return 2 * len(a & b) / max(len(a) + len(b), 1)
