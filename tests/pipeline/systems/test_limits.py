import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten, merge, validate
from mpsim.pipeline.embeddings.settings import EmbeddingSettings
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import find_system


@pytest.mark.parametrize("name", [*BUILT_IN, "embeddings"])
def test_every_numeric_setting_has_both_bounds(name):
    """This holds for any setting that is added, too. Those that are null take a number, or refuse one for its type."""
    settings = EmbeddingSettings if name == "embeddings" else find_system(name).cls.Settings
    for key, default in flatten(settings().model_dump(mode="json")).items():
        example = default[0] if isinstance(default, list) else default
        if example is None or type(example) in (int, float):
            for value in (-1, 1e300 if isinstance(example, float) else 10**19, float("nan"), float("inf")):
                given = [value] * len(default) if isinstance(default, list) else value
                with pytest.raises(UserError, match=key.rpartition(".")[2]):
                    validate(settings, merge({key: given}), "here")
