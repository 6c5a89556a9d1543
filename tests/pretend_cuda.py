"""A stand-in for torch with nothing but cards to probe. PRETEND_CARDS lists their gigabytes, with 0 for an old one."""

import os
import warnings
from pathlib import Path
from types import SimpleNamespace

GB = 10**9
state = SimpleNamespace(cap=1.0, error=None)
version = SimpleNamespace(cuda="13.0")


def install(folder, cards):
    """The environment in which a new process imports this as torch, and finds these cards."""
    (folder := folder / "site-packages").mkdir(exist_ok=True)  # anywhere else, it would count as a trial's code
    (folder / "torch.py").write_bytes(Path(__file__).read_bytes())
    (folder / "nvidia-smi").touch(0o755)
    paths = {
        name: os.pathsep.join(filter(None, [str(folder), os.environ.get(name)])) for name in ("PATH", "PYTHONPATH")
    }
    return paths | {"PRETEND_CARDS": ",".join(map(str, cards))}


def _cards():
    cards = [float(each) * GB for each in os.environ["PRETEND_CARDS"].split(",")]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return cards if visible is None else [cards[int(number)] for number in visible.split(",") if number]


class Tensor:
    def item(self):
        return 1.0


def ones(count, device):
    if not _cards()[int(device.removeprefix("cuda:"))]:
        warnings.warn("Old card with CUDA capability sm_70 is not compatible with this installation.", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")
    if state.error:
        raise RuntimeError(state.error)
    return Tensor()


cuda = SimpleNamespace(
    is_available=lambda: True,
    device_count=lambda: len(_cards()),
    get_device_name=lambda device: "Old card" if isinstance(device, int) and not _cards()[device] else "Card",
    mem_get_info=lambda number=0: (int(_cards()[number]),) * 2,
    empty_cache=lambda: None,
    set_per_process_memory_fraction=lambda fraction: setattr(state, "cap", fraction),
)
