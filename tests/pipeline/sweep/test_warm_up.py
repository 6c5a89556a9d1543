import pytest

from mpsim.pipeline.sweep import warm_up
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.identity import system_code


@pytest.mark.parametrize(("device", "kernels"), [("cpu", "cpu"), ("cuda", "gpu")])
def test_a_worker_loads_only_the_kernels_of_its_device(toy_task, monkeypatch, device, kernels):
    monkeypatch.setattr(warm_up, "import_module", (loaded := []).append)
    spec = find_system("mpcnn")
    warm_up.warm_up(spec.build({}), system_code(spec).files, toy_task(), Runtime(device))
    assert {name.split(".")[3] for name in loaded if name.startswith("mpsim.model.mpcnn.")} & {"cpu", "gpu"} == {
        kernels
    }
