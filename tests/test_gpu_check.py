"""`make gpu-check`, as far as it can be tried without a GPU."""

import os
import re
import subprocess
import sys

import gpu_check
import gpu_steps
import psutil
import pytest
import torch
from gpu_check import ROOT, Check, run_all

from mpsim.model.mpcnn.plain import MPCNN

NOT_ON_A_BARE_MACHINE = "ray pydantic mlflow dvc optuna hypothesis scipy sklearn pandas safetensors psutil typer rich"
HANGS = """
import signal, subprocess, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
print(subprocess.Popen(["sleep", "600"]).pid)
time.sleep(600)
"""


def python(name, code, seconds=600, **options):
    return Check(name, seconds, ["-c", code], **options)


def test_the_limits_come_to_under_eight_minutes(tmp_path):
    assert sum(check.seconds for check in gpu_check.checks(tmp_path, False)) + gpu_check.GRACE_SECONDS < 8 * 60


def test_a_failure_a_crash_or_a_missing_package_costs_one_check(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    card, failed, crashed, lacking, last = run_all(
        [
            python("card", "import os; assert 'TRITON_INTERPRET' not in os.environ"),
            python("failed", "print('line\\n' * 999); raise ArithmeticError('differs')"),
            python("crashed", "import os; os.kill(os.getpid(), 9)"),
            python("lacking", "raise SystemExit(1)", needs=["pytest", "absent"]),
            python("last", "print('figures')"),
        ]
    )
    assert [result.failed for result in (card, failed, crashed, lacking, last)] == [False, True, True, False, False]
    assert failed.output.endswith("ArithmeticError: differs")
    assert len(failed.output.splitlines()) < 100
    assert (lacking.outcome, last.output) == ("not run, for lack of absent", "figures")


@pytest.mark.slow
def test_a_check_that_hangs_is_ended_with_its_children(monkeypatch):
    monkeypatch.setattr(gpu_check, "GRACE_SECONDS", 0.1)
    [result] = run_all([python("card", HANGS, seconds=3)])
    assert result.failed
    assert result.outcome.startswith("RAN OUT OF TIME")
    children = [each for each in psutil.process_iter() if each.pid == int(result.output)]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(children, timeout=3)[1])


@pytest.mark.slow
def test_without_a_card_it_says_so_and_fails():
    command = ["make", "gpu-check", f"PYTHON={sys.executable}"]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "There is no working CUDA GPU here, so nothing was checked." in done.stderr
    assert "PyTorch finds no CUDA GPU." in done.stdout
    assert "passed" not in done.stdout


@pytest.mark.slow
def test_a_rehearsal_times_mpcnn_and_finds_the_tests_on_a_bare_machine(tmp_path, monkeypatch):
    pytest.importorskip("triton", reason="needs Triton, which is made for Linux")
    blocked = f"import sys; sys.modules |= dict.fromkeys({NOT_ON_A_BARE_MACHINE.split()})"
    (tmp_path / "sitecustomize.py").write_text(blocked)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    # The kernels' own tests run the second check, which takes the interpreter long.
    _, _, speed, tests, _ = gpu_check.checks(tmp_path, rehearse=True)
    page = gpu_check.page(list(run_all([speed, tests])), rehearse=True)
    assert re.findall(r"\*\*: (.*) in \d+ s", page) == ["rehearsed", "not run, but listed"], page
    assert re.findall(r"^(\w+)(?: +[\d,.]+){5}$", page, re.MULTILINE) == ["SICK", "MSRP"]
    for file in ("gpu/test_kernels.py", "test_plain.py", "semeval/test_on_a_gpu.py"):
        assert f"{file}: " in page


def test_the_steps_fail_on_wrong_kernels_and_on_a_fall_back_to_the_plain_model(monkeypatch):
    pytest.importorskip("triton", reason="needs Triton, which is made for Linux")
    cpu = torch.device("cpu")
    gpu_steps.card(cpu)
    monkeypatch.setattr("mpsim.model.mpcnn.gpu.check.differences", lambda *_: {"the output": 0.5})
    with pytest.raises(ArithmeticError, match="the output differs"):
        gpu_steps.kernels(cpu)
    monkeypatch.setattr("mpsim.model.mpcnn.build._cpu_form", lambda: MPCNN)
    monkeypatch.setattr(gpu_steps, "_SHAPES", {})
    with pytest.raises(SystemExit, match="The kernels did not run"):
        gpu_steps.speed(cpu)
