"""The settings of a fine-tuning, and how they suit a published model. Importing this module does not import torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from ..limits import LARGEST_FACTOR, MOST_COUNTED, check_range
from ..tasks.target import Target

_DAMPED = 0.15  # the attention across a pair, for an encoder that has only ever read one text at a time
_YES = {"entailment", "duplicate", "duplicates", "paraphrase", "equivalent", "relevant", "similar", "yes", "true"}
_SPELLINGS = {
    **dict.fromkeys(["entail", "entails", "entailed"], "entailment"),
    **dict.fromkeys(["contradict", "contradicts", "contradictory"], "contradiction"),
}


@dataclass(frozen=True)
class FineTuning:
    """The settings of any fine-tuning, and all of the `bi_encoder` section of params.yaml."""

    inputs: tuple[str, ...] = ("encoder",)  # the pretrained encoder to start from
    trained_layers: int | None = None  # counted from the top; None trains them all
    head_rate: float = 5.0  # a factor on the learning rate of the new weights
    dropout: bool = False  # whether the transformer's own dropout is on
    precision: Literal["float32", "bfloat16"] = "float32"  # of a training step's products; never of weights or scores

    def __post_init__(self) -> None:
        check_range(self, "trained_layers", 1, MOST_COUNTED)
        check_range(self, "head_rate", 0, LARGEST_FACTOR, above=True)


@dataclass(frozen=True)
class CrossTuning(FineTuning):
    """The settings of a cross-encoder: the `cross_encoder` section of params.yaml."""

    attention_across: float | None = None  # a factor on the attention between the two sentences; 1 leaves it as it is
    # `cosine` compares the two sentences' mean vectors, and `first_token` is a linear layer on a token such as [CLS].
    head: Literal["published", "cosine", "first_token"] | None = None
    update_embeddings: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "attention_across", 1e-300, 1)  # its logarithm is taken

    def for_encoder(self, labels: Sequence[str], target: Target) -> Self:
        """These settings with a value for each None. `labels` are those of the encoder's published head, if any.

        Such a classifier keeps its full attention, and its head if that answers the task.
        """
        fits = matching_labels(labels, target) is not None
        return replace(
            self,
            attention_across=self.attention_across or (1.0 if labels else _DAMPED),
            head=self.head or ("published" if fits else "cosine"),
        )


def matching_labels(labels: Sequence[str], target: Target) -> list[int] | None:
    """The numbers of the `labels` that answer the task: one for each of its classes, or else the one that means yes.

    `labels` are those of a published classifier, such as a reranker. None if the classifier answers another question.
    """
    names = [_plain(label) for label in labels]
    if target.classes:
        wanted = [_plain(name) for name in target.classes]
        is_matched = len(set(wanted)) == len(wanted) and set(wanted) <= set(names)
        return [names.index(name) for name in wanted] if is_matched else None
    if names == ["0", "1"]:
        return [1]
    found = [number for number, name in enumerate(names) if name in _YES or len(names) == 1]
    return found if len(found) == 1 else None


def _plain(label: str) -> str:
    """A label without case or punctuation. The library calls those that have no name LABEL_0, LABEL_1 and so on."""
    name = re.sub(r"^label_(?=\d+$)|[\W_]", "", label.casefold())
    return _SPELLINGS.get(name, name)
