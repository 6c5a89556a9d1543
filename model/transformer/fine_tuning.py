"""How a pretrained transformer is fine-tuned."""

from dataclasses import dataclass
from typing import Literal

from ..limits import LARGEST_FACTOR, MOST_COUNTED, check_range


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

    attention_across: float = 0.15  # a factor on the attention between the two sentences; 1 leaves it as it is
    head: Literal["cosine", "first_token"] = "cosine"  # ours, or the usual one, on a token such as [CLS]
    update_embeddings: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"  # of a training step's products; never of weights or scores

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "attention_across", 1e-300, 1)  # its logarithm is taken
