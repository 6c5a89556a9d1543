"""Run all that needs a real GPU, and print a page for a bug report. This is `make gpu-check`.

Each check is a process of its own with a time limit, so a crash or a hang costs one check, and the whole is bounded.
This file needs only Python. A check whose packages are missing is listed as not run.
"""

import argparse
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GRACE_SECONDS = 10  # for an interrupted test to stop its Ray

_PACKAGES = ("torch", "triton", "numba", "numpy", "transformers", "ray", "pytest")
_SHOWN_LINES = 60
_GPU_TEST = re.compile(r"mark\.gpu\b|def test_\w+\([^)]*\bcuda\b")
# With any of these set, a check would pass without having tried the card or the kernels.
_UNSET = ("TRITON_INTERPRET", "MPSIM_GPU_KERNELS", "PYTEST_ADDOPTS")


@dataclass(frozen=True)
class Check:
    """Python's arguments, the seconds that they may take, and the packages without which they can't run."""

    name: str
    seconds: float
    arguments: Sequence[str]
    needs: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    success: str = "passed"


@dataclass(frozen=True)
class Result:
    """How a check ended, and what it printed."""

    name: str
    outcome: str
    failed: bool = False
    output: str = ""


def checks(scratch: Path, rehearse: bool) -> list[Check]:
    """The first finds the card. All but the last need nothing of mpsim but model/, and no install."""
    (scratch / "mpsim").symlink_to(ROOT)  # whatever the checkout's folder is called
    path = os.pathsep.join(filter(None, [str(scratch), str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    bare = {"PYTHONPATH": path} | ({"TRITON_INTERPRET": "1"} if rehearse else {})
    step = [str(ROOT / "scripts" / "gpu_steps.py"), "cpu" if rehearse else "cuda"]
    pytest = ["-m", "pytest", "-m", "gpu", "--tb=short", "-pno:cacheprovider", "-qq" if rehearse else "-q"]
    pytest += ["--collect-only"] * rehearse
    model_tests = [*pytest, "-pgpu_rules", "--confcutdir=tests/model", *gpu_tests("model")]
    steps = [
        Check("The card", 60, [*step, "card"], environment=bare),
        Check("The kernels against the plain model", 70, [*step, "kernels"], environment=bare),
        Check("MP-CNN's speed", 50, [*step, "speed"], environment=bare),
    ]
    tests = [
        Check("The tests of model/", 100, model_tests, ["pytest"], bare),
        Check(
            "The tests of pipeline/", 180, [*pytest, *gpu_tests("pipeline")], ["mpsim", "ray", "pytest", "hypothesis"]
        ),
    ]
    if rehearse:
        steps = [replace(check, success="rehearsed") for check in steps]
        tests = [replace(check, success="not run, but listed") for check in tests]
    return steps + tests


def gpu_tests(part: str) -> list[str]:
    """The files that have tests for a GPU. Others may import what a bare machine lacks."""
    files = sorted((ROOT / "tests" / part).rglob("test_*.py"))
    return [str(file) for file in files if _GPU_TEST.search(file.read_text(encoding="utf-8"))]


def run_all(checks: Sequence[Check]) -> Iterator[Result]:
    """Time that a check leaves goes to the next. If the first fails, no other runs."""
    deadline = time.monotonic()
    for check in checks:
        deadline += check.seconds
        if missing := [name for name in check.needs if find_spec(name) is None]:
            yield Result(check.name, f"not run, for lack of {', '.join(missing)}")
            continue
        print(f"{check.name}…", file=sys.stderr)
        yield (result := _run(check, deadline))
        if result.failed and check is checks[0]:
            yield from (Result(other.name, "not run, for lack of a working GPU") for other in checks[1:])
            return


def _run(check: Check, deadline: float) -> Result:
    inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
    started = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:  # not a pipe, which a stray child could hold open
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", *check.arguments],
            cwd=ROOT,
            env={**inherited, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONFAULTHANDLER": "1", **check.environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = process.wait(deadline - started)
            outcome = f"FAILED with status {status} after" if status else f"{check.success} in"
        except subprocess.TimeoutExpired:
            status, outcome = 1, "RAN OUT OF TIME after"
        finally:
            _stop(process)
        log.seek(0)
        lines = log.read().rstrip().splitlines()
    shown = "\n".join(line[:200] for line in lines[-_SHOWN_LINES:])
    return Result(check.name, f"{outcome} {time.monotonic() - started:.0f} s", bool(status), shown)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End the check and its children. It doesn't wait for the kill, which a process stuck in the driver outlasts."""
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def page(results: Sequence[Result], rehearse: bool) -> str:
    """In Markdown."""
    lines = [
        "## mpsim gpu-check" + (": a rehearsal on the CPU, which shows nothing of a GPU" if rehearse else ""),
        "",
        f"- Commit: {_commit()}",
        f"- Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores",
        f"- Packages: {', '.join(f'{name} {_version(name)}' for name in _PACKAGES)}",
    ]
    for result in results:
        lines += ["", f"**{result.name}**: {result.outcome}"]
        lines += ["", "```text", result.output, "```"] if result.output else []
    return "\n".join(lines).replace(str(ROOT), "mpsim").replace(f"{Path.home()}/", "~/")


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "missing"


def _commit() -> str:
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        return "unknown"
    return (
        subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True)
        .stdout.decode()
        .strip()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Run all that needs a real GPU, and print a page for a bug report.")
    parser.add_argument("--rehearse", action="store_true", help="try this program on the CPU, and only list the tests")
    rehearse = parser.parse_args().rehearse
    if sys.version_info < (3, 11) or not find_spec("torch"):
        sys.exit(
            f"The check needs Python 3.11 or later with torch, which {sys.executable} is not. "
            "Run `make install`, or name one: make gpu-check PYTHON=/path/to/python"
        )
    with tempfile.TemporaryDirectory() as scratch:
        results = list(run_all(checks(Path(scratch), rehearse)))
    print(page(results, rehearse))
    if results[0].failed:
        sys.exit("\nThere is no working CUDA GPU here, so nothing was checked.")
    if failed := [result.name for result in results if result.failed]:
        sys.exit(f"\nFailed: {'; '.join(failed)}. Paste the page above into a bug report.")


if __name__ == "__main__":
    main()
