"""Parts of the estimates of a trial's GPU memory. They are reckoned from shapes, and were not measured on a card."""

from mpsim.pipeline.data.task import Tables

from ..interface import Training

TOKENS_PER_WORD = 1.3  # of an encoder
_READING_BYTES = 16384 * 20 * 4  # for each dimension: the tokens of a pass, the values that a layer holds, float32


def batch_words(training: Training, pairs: int) -> float:
    """The words in a batch of so many training pairs, on average."""
    words = sum(len(sentence.words) for sentence in training.train.sentences)
    return words * min(1, pairs / max(1, len(training.train)))


def reading_bytes(tables: Tables) -> int:
    """What a frozen encoder takes while it reads: its weights, and one pass. 0 if the tables have no encoder."""
    weights = {name: getattr(table, "weight_count", 0) for name, table in tables.items()}
    return sum(4 * count + _READING_BYTES * tables[name].dim for name, count in weights.items() if count)
