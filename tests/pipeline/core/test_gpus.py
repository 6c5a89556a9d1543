import sys

import pretend_cuda
import pytest

from mpsim.pipeline.core import gpus
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import Gpu, choose_device, usable_gpus, visible_devices

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def cards(tmp_path, monkeypatch):
    def install(*gigabytes):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in pretend_cuda.install(tmp_path, gigabytes).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(sys.modules, "torch", pretend_cuda)

    gpus._warn_once.cache_clear()
    return install


@pytest.mark.parametrize(
    ("gigabytes", "device", "warnings"), [((8, 0), "cuda", 0), ((0, 8), "cuda:1", 1), ((0,), "cpu", 1)]
)
def test_auto_passes_over_an_old_card_with_one_warning(cards, capsys, gigabytes, device, warnings):
    cards(*gigabytes)
    assert [choose_device("auto"), choose_device("auto")] == [device, device]
    assert capsys.readouterr().err.count("can't use GPU 0 (Old card: CUDA error: no kernel image") == warnings


def test_an_old_card_that_is_named_is_refused(cards):
    cards(0, 8)
    assert choose_device("cuda:1") == "cuda:1"
    with pytest.raises(UserError, match=r"can't use the device cuda \(Old card: .*\)\. Choose cpu"):
        choose_device("cuda")


@pytest.mark.parametrize(("built_for", "cause"), [("13.0", "sees 1 GPU"), (None, "built without CUDA")])
def test_a_device_that_is_not_there_is_refused_with_the_cause(cards, monkeypatch, built_for, cause):
    cards(8)
    monkeypatch.setattr(pretend_cuda.version, "cuda", built_for)
    with pytest.raises(UserError, match=f"no device cuda:1: .*{cause}"):
        choose_device("cuda:1")


def test_a_sweep_sees_only_the_cards_that_work(cards, monkeypatch, capfd):
    cards(4, 0, 8, 16)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1,2")
    assert (usable := usable_gpus()) == [Gpu(0, 16 * 10**9), Gpu(2, 8 * 10**9)]
    assert visible_devices(usable) == {"CUDA_VISIBLE_DEVICES": "3,2"}
    (line,) = capfd.readouterr().err.splitlines()
    assert "GPU 1 (Old card" in line


def test_a_sweep_leaves_out_a_card_that_is_far_smaller_than_another(cards, capfd):
    cards(2, 24, 8)
    assert [gpu.number for gpu in usable_gpus()] == [1, 2]
    assert "GPU 0 is left out: it has 2.0 GB free" in capfd.readouterr().err


def test_a_real_card_passes_its_probe(cuda):
    assert choose_device("auto") == cuda
    assert usable_gpus()[0].free > 0
