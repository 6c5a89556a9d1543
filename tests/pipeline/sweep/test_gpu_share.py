import sys

import pretend_cuda
import pytest

from mpsim.model.memory import is_gpu_memory
from mpsim.pipeline.core.gpus import claim_gpu
from mpsim.pipeline.trial.run import failed_result


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PRETEND_CARDS", "8")
    monkeypatch.setitem(sys.modules, "torch", pretend_cuda)
    return lambda error: monkeypatch.setattr(pretend_cuda.state, "error", f"CUDA error: {error}")


@pytest.mark.parametrize("error", ["out of memory", "CUDA-capable device(s) is/are busy or unavailable"])
def test_a_shared_gpu_without_room_for_a_process_counts_as_out_of_memory(gpu, error):
    gpu(error)
    with pytest.raises(MemoryError) as raised:
        claim_gpu(0.25)
    result = failed_result(raised.value)
    assert result.outcome == "out_of_memory"
    assert is_gpu_memory(result.problem)


@pytest.mark.parametrize(("error", "share"), [("out of memory", 1), ("no kernel image is available", 0.25)])
def test_where_a_larger_share_would_not_help_the_trial_takes_the_cpu(gpu, error, share, capsys):
    gpu(error)
    assert claim_gpu(share) == "cpu"
    assert error in capsys.readouterr().err
