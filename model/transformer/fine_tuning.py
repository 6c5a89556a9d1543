"""How a pretrained transformer becomes a cross-encoder."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class FineTuning:
    """The settings of a cross-encoder: the `cross_encoder` section of params.yaml."""

    trained_layers: int | None = None  # counted from the top; None trains them all
    attention_across: float = 0.15  # a factor on the attention between the two sentences; 1 leaves it as it is
    head_rate: float = 5.0  # a factor on the learning rate of the new weights
    dropout: bool = False  # whether the transformer's own dropout is on

    def __post_init__(self) -> None:
        if self.trained_layers is not None and self.trained_layers < 1:
            raise ValueError("trained_layers must be at least 1, or null for all")
        if not 0 < self.attention_across <= 1:
            raise ValueError("attention_across must be above 0 and at most 1")
        if not 0 < self.head_rate < math.inf:
            raise ValueError("head_rate must be a number above 0")
