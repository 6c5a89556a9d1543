"""MP-CNN's settings, and the sizes that follow from them."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..limits import LARGEST_FACTOR, MOST_COUNTED, check_range

Pooling = Literal["max", "min", "mean"]

MAX_WINDOW = 16


@dataclass(frozen=True)
class Architecture:
    """MP-CNN's settings. The defaults are the paper's model for SICK; each ablation changes a field or two."""

    inputs: tuple[str, ...] = ("glove",)  # embedding tables, concatenated: those of words, then those of tags
    lowercase: bool = True
    update_embeddings: bool = False
    pos_scale: float = 1.0  # a factor on the POS columns
    paragram_scale: float = 1.0
    max_window: int = 3  # filters have widths 1..max_window
    infinite_window: Literal["joined", "separate", "none"] = "joined"
    holistic_filters: int | None = None  # None follows Dim
    per_dimension_filters: int = 20  # 0 removes block B
    poolings: tuple[Pooling, ...] = ("max", "min", "mean")
    distances: bool = True  # cosine and L2 in the comparison units
    horizontal: bool = True  # Algorithm 1
    vertical: bool = True  # Algorithm 2
    flatten: bool = False  # one comU1 over everything, in place of both algorithms
    hidden_units: int = 150
    dropout: float = 0.0
    # Ours. They change how the model trains, and not the functions that it can compute.
    horizontal_scale: float = 1.0  # a factor on Algorithm 1's cosines and distances
    cross_width_scale: float = 1.0  # on the element-wise differences between unlike widths
    block_b_scale: float = 1.0  # on block B's element-wise differences
    feature_centring: bool = False
    feature_dropout: float = 0.0
    paired_weights: bool = True  # each part draws its first weights from a stream of its own

    def __post_init__(self) -> None:
        if not self.inputs or len(set(self.inputs)) < len(self.inputs):
            raise ValueError("inputs must name one or more embedding tables, each once")
        for name in ("pos_scale", "paragram_scale", "horizontal_scale", "cross_width_scale", "block_b_scale"):
            check_range(self, name, 0, LARGEST_FACTOR, above=True)
        known = set(self.poolings) & set(get_args(Pooling))
        if not known or len(known) < len(self.poolings):
            raise ValueError("poolings must list one or more of max, min and mean, each once")
        if not 1 <= self.max_window <= MAX_WINDOW:
            raise ValueError(f"max_window must lie between 1 and {MAX_WINDOW}")
        if self.infinite_window not in ("joined", "separate", "none"):
            raise ValueError("infinite_window must be joined, separate or none")
        check_range(self, "holistic_filters", 1, MOST_COUNTED)
        check_range(self, "per_dimension_filters", 0, MOST_COUNTED)
        check_range(self, "hidden_units", 1, MOST_COUNTED)
        for name in ("dropout", "feature_dropout"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 0 and below 1")
        if not (self.flatten or self.uses_horizontal or self.uses_vertical):
            raise ValueError(
                "nothing would compare the two sentences: "
                "turn on vertical, or both horizontal and distances, or flatten"
            )

    @property
    def widths(self) -> range:
        return range(1, self.max_window + 1)

    @property
    def uses_horizontal(self) -> bool:
        """Algorithm 1 yields distances alone, so it is empty without them."""
        return self.horizontal and self.distances and not self.flatten

    @property
    def uses_vertical(self) -> bool:
        return self.vertical and not self.flatten

    @property
    def block_b_poolings(self) -> tuple[Pooling, ...]:
        """Block B has no mean pooling, and Algorithm 1 never reads it."""
        if self.per_dimension_filters == 0 or not (self.vertical or self.flatten):
            return ()
        return tuple(pooling for pooling in self.poolings if pooling != "mean")

    def filters(self, dim: int) -> int:
        """The paper's numFilter_A, for inputs of `dim` dimensions."""
        filters = self.holistic_filters or dim
        if self.infinite_window == "joined" and filters != dim and not self.flatten:
            raise ValueError(
                f"infinite_window 'joined' needs as many holistic filters as the inputs have "
                f"dimensions ({dim}), not {filters}: set infinite_window to 'separate', "
                f"or holistic_filters to null"
            )
        return filters

    def feature_count(self, dim: int) -> int:
        """The length of `fea`, the similarity layer's output."""
        filters, poolings = self.filters(dim), len(self.poolings)
        distances = 2 if self.distances else 0
        regions_b = len(self.block_b_poolings) * self.max_window * self.per_dimension_filters
        if self.flatten:
            infinite = 0 if self.infinite_window == "none" else dim
            return distances + poolings * (self.max_window * filters + infinite) + regions_b * dim
        count = poolings * filters * distances if self.horizontal else 0
        if self.vertical:
            columns = self.max_window + (self.infinite_window == "joined")
            count += poolings * columns**2 * (distances + filters)
            count += poolings * (distances + dim) * (self.infinite_window == "separate")
            count += regions_b * (distances + dim)
        return count

    def weight_count(self, dim: int) -> int:
        """The weights of the filters and the hidden layer, which are nearly all."""
        filters = len(self.poolings) * self.filters(dim) + len(self.block_b_poolings) * self.per_dimension_filters
        return filters * sum(self.widths) * dim + self.feature_count(dim) * self.hidden_units
