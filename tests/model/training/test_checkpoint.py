import pytest
import torch

from mpsim.model.training.checkpoint import Checkpoint

CURVE = [{"epoch": 1, "train_loss": 0.5}]
WEIGHTS = torch.linspace(1, 2, 40)


@pytest.fixture
def path(tmp_path):
    """A whole checkpoint, as the first release wrote it."""
    with (tmp_path / "rolling").open("wb") as file:
        torch.save({"format": 1, "state": {"weights": WEIGHTS}, "curve": CURVE}, file)
    return tmp_path / "rolling"


def restored(path):
    weights = torch.zeros_like(WEIGHTS)
    return Checkpoint(path, {"weights": weights}).restore(), weights.tolist()


def test_a_whole_checkpoint_resumes(path):
    assert restored(path) == (CURVE, WEIGHTS.tolist())


def test_a_changed_byte_never_reaches_the_training(path, caplog):
    whole = path.read_bytes()
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :])
        assert restored(path) in [([], [0] * len(WEIGHTS)), (CURVE, WEIGHTS.tolist())]  # the byte may be padding
    assert "training starts again" in caplog.text
