"""Which form of MP-CNN a card gets. Without one, the interpreter stands in for it."""

import sys

import pytest
import torch

from mpsim.model.mpcnn import build
from mpsim.model.mpcnn.plain import MPCNN, Parts
from mpsim.model.mpcnn.sentence import BlockA

pytestmark = pytest.mark.gpu

CARD = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def unchecked_card(device, monkeypatch):
    from mpsim.model.mpcnn.gpu import check

    real = check.check
    monkeypatch.setattr(check, "check", lambda card: real(device))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda card: None)
    monkeypatch.delenv("MPSIM_GPU_KERNELS", raising=False)
    build._gpu_form.cache_clear()
    yield
    build._gpu_form.cache_clear()


@pytest.fixture
def on_launch(monkeypatch):
    """Run something of the test's in place of each launch."""
    from mpsim.model.mpcnn.gpu.jit import Kernel

    return lambda function: monkeypatch.setattr(Kernel, "launch", function)


def fail_with(error):
    def launch(*_):
        raise error

    return launch


@pytest.mark.slow
def test_kernels_that_pass_their_check_are_used_and_checked_once(on_launch, caplog):
    state = torch.get_rng_state()
    with torch.inference_mode():
        assert build.form_for(CARD).kernels == "triton"
    assert torch.equal(torch.get_rng_state(), state)
    on_launch(fail_with(AssertionError()))
    assert build.form_for(CARD).kernels == "triton"
    assert not caplog.messages


@pytest.mark.slow
def test_one_wrong_gradient_means_the_plain_model_after_one_warning(on_launch, caplog):
    from mpsim.model.mpcnn.gpu.jit import Kernel

    real = Kernel.launch

    def launch(kernel, grid, arguments):
        real(kernel, grid, arguments)
        if kernel.name == "block_b._credit_filters":
            dict(zip(kernel.parameters, arguments, strict=True))["d_biases"].mul_(1.01)

    on_launch(launch)
    assert [build.form_for(CARD) for _ in range(2)] == [MPCNN, MPCNN]
    [warning] = caplog.messages
    assert "the gradient of sentence_model.block_b.0.bias differs from the plain model's by 1.0%" in warning


def test_so_does_a_failure_to_compile(on_launch, caplog):
    on_launch(fail_with(RuntimeError("Failed to find C compiler.\nPlease specify one.")))
    assert [build.form_for(CARD) for _ in range(2)] == [MPCNN, MPCNN]
    [warning] = caplog.messages
    assert "(Failed to find C compiler.). The plain model runs" in warning
    assert "a C compiler and Python's headers" in warning


def test_so_does_a_missing_triton(monkeypatch, caplog):
    for name in [name for name in sys.modules if name.startswith("mpsim.model.mpcnn.gpu.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert [build.form_for(CARD) for _ in range(2)] == [MPCNN, MPCNN]
    [warning] = caplog.messages
    assert "triton" in warning


def test_a_fault_that_would_stop_the_plain_model_too_names_the_switch(on_launch, monkeypatch, caplog):
    on_launch(fail := fail_with(RuntimeError("CUDA error: an illegal memory access was encountered")))
    monkeypatch.setattr(torch.cuda, "synchronize", fail)
    with pytest.raises(RuntimeError, match=r"illegal memory access.*MPSIM_GPU_KERNELS=0"):
        build.form_for(CARD)
    assert not caplog.messages


def test_a_full_card_is_not_held_against_the_kernels(on_launch, caplog):
    on_launch(fail_with(torch.OutOfMemoryError("CUDA out of memory.")))
    for _ in range(2):
        with pytest.raises(torch.OutOfMemoryError):
            build.form_for(CARD)
    assert not caplog.messages


def test_a_replaced_part_or_the_switch_means_the_plain_model_without_a_check(on_launch, monkeypatch, caplog):
    on_launch(fail_with(AssertionError()))
    assert build.form_for(CARD, Parts(block_a=type("Own", (BlockA,), {}))) is MPCNN
    monkeypatch.setenv("MPSIM_GPU_KERNELS", "0")
    assert build.form_for(CARD) is MPCNN
    assert not caplog.messages


def test_the_switch_takes_no_other_word_for_off(monkeypatch):
    monkeypatch.setenv("MPSIM_GPU_KERNELS", "off")
    with pytest.raises(ValueError, match="must be 0 or 1, not 'off'"):
        build.form_for(CARD)
