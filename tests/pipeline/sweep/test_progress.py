import io

import pytest
from rich.console import Console

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.progress import Attempt, Progress
from mpsim.pipeline.sweep.schedule import Schedule


@pytest.mark.parametrize("terminal", [True, False])
def test_each_running_trial_shows_its_epoch_and_loss(lab, monkeypatch, capsys, terminal):
    screen = io.StringIO()
    monkeypatch.setattr(Bars, "terminal", Console(file=screen, force_terminal=True, width=80) if terminal else None)
    for name in ("_REDRAW_SECONDS", "_LOG_SECONDS"):
        monkeypatch.setattr(f"mpsim.pipeline.sweep.progress.{name}", -1)
    schedule = Schedule(Plan(lab.workspace, lab.study(variants={"full": {}}, seeds=[1, 2])))
    attempts = [
        Attempt(schedule.start_next(), None, True, 0.6, 30, [{"epoch": number, "train_loss": number / 8}])
        for number in (1, 2)
    ]
    progress = Progress(schedule, lambda _: None)
    with progress.bars():
        progress.refresh(attempts)
    shown = screen.getvalue() if terminal else capsys.readouterr().err
    for text in ("epoch 1, loss 0.125", "epoch 2, loss 0.25", "sick full seed 2", "60%", "0/2, about 20"):
        assert text in shown
