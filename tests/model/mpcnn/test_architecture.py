import pytest

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.plain import MPCNN


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"inputs": ()}, "inputs"),
        ({"inputs": ("glove", "glove")}, "each once"),
        ({"poolings": ()}, "poolings"),
        ({"poolings": ("max", "sum")}, "poolings"),
        ({"max_window": 0}, "max_window"),
        ({"holistic_filters": 0}, "holistic_filters"),
        ({"per_dimension_filters": -1}, "per_dimension_filters"),
        ({"hidden_units": 0}, "hidden_units"),
        ({"dropout": 1}, "dropout"),
        ({"horizontal": False, "vertical": False}, "nothing would compare"),
        ({"distances": False, "vertical": False}, "nothing would compare"),
    ],
)
def test_impossible_settings_are_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Architecture(**fields)


def test_weight_count_matches_the_network(architecture):
    weights = MPCNN(architecture, 6, 2).state_dict()
    counted = [value for name, value in weights.items() if name.endswith("weight") and name != "output.weight"]
    assert architecture.weight_count(6) == sum(value.numel() for value in counted)
