"""How a pretrained transformer is fine-tuned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from ..limits import LARGEST_FACTOR, MOST_COUNTED, check_range
from ..tasks.kinds import kind_of
from ..tasks.target import Target
from ..training.recipe import Recipe
from .published_head import matching_labels

_DAMPED = 0.15  # the attention across a pair, for an encoder that has only ever read one text at a time


@dataclass(frozen=True)
class FineTuning:
    """The settings of any fine-tuning, and all of the `bi_encoder` section of params.yaml."""

    inputs: tuple[str, ...] = ("encoder",)  # the pretrained encoder to start from
    trained_layers: int | None = None  # counted from the top; None trains them all
    head_rate: float = 5.0  # a factor on the learning rate of the new weights
    dropout: bool = False  # whether the transformer's own dropout is on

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
    precision: Literal["float32", "bfloat16"] = "float32"  # of a training step's products; never of weights or scores

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "attention_across", 1e-300, 1)  # its logarithm is taken

    def for_encoder(self, labels: Sequence[str], target: Target) -> Self:
        """With a value for each None, for an encoder whose published head has these `labels`, if it has one.

        Such a classifier keeps its full attention, and its head if that answers the task.
        """
        fits = matching_labels(labels, target) is not None
        return replace(
            self,
            attention_across=self.attention_across or (1.0 if labels else _DAMPED),
            head=self.head or ("published" if fits else "cosine"),
        )


def starts_balanced(recipe: Recipe, target: Target) -> bool:
    """Whether the head is one logit, and the loss weighs yes and no equally. It then has to start at even odds."""
    kind = kind_of(target)
    is_yes_or_no = bool(kind.label_names) and not kind.output_shape
    return is_yes_or_no and (recipe.balance_classes or kind.grouped)
