"""How a pretrained transformer becomes a cross-encoder."""

from dataclasses import dataclass

from ..limits import LARGEST_FACTOR, MOST_COUNTED, check_range


@dataclass(frozen=True)
class FineTuning:
    """The settings of a cross-encoder: the `cross_encoder` section of params.yaml."""

    trained_layers: int | None = None  # counted from the top; None trains them all
    attention_across: float = 0.15  # a factor on the attention between the two sentences; 1 leaves it as it is
    head_rate: float = 5.0  # a factor on the learning rate of the new weights
    dropout: bool = False  # whether the transformer's own dropout is on

    def __post_init__(self) -> None:
        check_range(self, "trained_layers", 1, MOST_COUNTED)
        check_range(self, "attention_across", 1e-300, 1)  # its logarithm is taken
        check_range(self, "head_rate", 0, LARGEST_FACTOR, above=True)
