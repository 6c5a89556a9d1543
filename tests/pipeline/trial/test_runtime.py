import pytest

from mpsim.model.mpcnn import build
from mpsim.model.mpcnn.plain import MPCNN
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.runtime import UNKNOWN_DEVICE, provenance


@pytest.fixture
def stored(toy_task):
    def of(system, device="cpu"):
        built = find_system(system).build({})
        return provenance(built, toy_task(), Runtime(device=device)).model_dump()

    return of


def test_the_record_says_which_kernels_ran(stored, monkeypatch):
    assert stored("mpcnn")["kernels"] == "numba"
    monkeypatch.setattr(build, "_cpu_form", lambda: MPCNN)
    assert stored("mpcnn")["kernels"] == "plain"


def test_it_names_none_where_there_was_no_choice(stored):
    assert stored("cosine")["kernels"] is None
    assert stored("mpcnn", UNKNOWN_DEVICE)["kernels"] is None
