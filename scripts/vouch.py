"""Show that edited source computes what it did before, and then list it in vouched.json: trials keep their ids.

Each case of tests/release/cases.yaml whose code reaches an edited file runs again, and must give its golden id and
predictions. A case whose system has declared a new version, or a correction, gets new ones instead. The GPU
kernels, too slow in Triton's interpreter for whole trials, are held to the plain model by their tests.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.core.source_digest import file_digests
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.identity import VOUCHED, system_code, vector_code
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import computing_classes, plan_trial
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task

RELEASE = PACKAGE_ROOT / "tests" / "release"
GOLDEN = RELEASE / "golden.json"
TOLERANCE = 1e-4  # other CPUs and kernels round differently, by under a tenth of this
_OF_THE_ORDER = ("spearman", "roc_auc", "pr_auc", "map", "mrr")
_GPU_KERNELS = "model/mpcnn/gpu/"


class Case:
    """A small trial on the released workspace."""

    def __init__(self, workspace: Workspace, keys: dict[str, Any]) -> None:
        self.system, self.task = find_system(keys["system"], RELEASE), _task(workspace, keys)
        self.runtime = Runtime(threads=keys.get("threads", 1))
        params = load_params(workspace.params, {f"tasks.{keys['task']}.adapt": self.task.adapts})
        settings = params.resolve(self.system, self.task, keys.get("set")).settings
        fold = Fold(index=keys["fold"][0], count=keys["fold"][1]) if "fold" in keys else None
        seed, final = keys.get("seed", 1), keys.get("final", True)
        self.trial = plan_trial(self.system, settings, self.task, seed=seed, fold=fold, final=final)
        self.code = {"code": system_code(self.system)}
        if computed := computing_classes(self.task, self.system.build(settings).needs().tables):
            self.code["vector_code"] = vector_code(self.system, computed)
        self.versions = {part: code.version for part, code in self.code.items()}
        if corrections := self.trial.inputs.get("corrections"):
            self.versions["corrections"] = corrections

    @property
    def vouched_id(self) -> str:
        """The trial's id once its code is vouched for."""
        inputs = {name: self.versions.get(name, digest) for name, digest in self.trial.inputs.items()}
        return self.trial.model_copy(update={"code": self.versions["code"], "inputs": inputs}).id

    def run(self) -> dict[str, Any]:
        result, _ = run_trial(self.system.build(self.trial.settings), self.trial, self.task, self.runtime)
        curve = [round(point["train_loss"], 6) for point in result.curve]
        metrics = {name: round(value, 6) for name, value in flatten(result.metrics).items()}
        return {**result.predictions, "curve": curve, "metrics": metrics}

    def departures(self, golden: dict[str, Any]) -> Iterator[str]:
        if self.vouched_id != golden["trial_id"]:
            yield "its id has changed. If a setting is new, list it in ADDED_SETTINGS of pipeline/upgrade/ids.py"
        yield from self._compared(golden["values"])
        if self.system.name == "mpcnn":
            from mpsim.model.mpcnn import build, plain

            with patch.object(build, "_cpu_form", lambda: plain.MPCNN):
                yield from (f"{text} on the plain model" for text in self._compared(golden["values"]))

    def _compared(self, golden: dict[str, Any]) -> Iterator[str]:
        """Rounding may swap two all but equal predictions, so the dev rank metrics are of the golden ones."""
        values, held_out = self.run(), self.task.split(self.trial.fold)[1]
        if held_out is not None and len(golden.get("dev", ())) == len(held_out):
            again = kind_of(self.task.target).evaluate(golden["dev"], held_out.gold, groups=held_out.groups)
            values["metrics"] |= {f"dev.{name}": again[name] for name in _OF_THE_ORDER if name in again}
        return _differences(values, golden)


def _task(workspace: Workspace, keys: dict[str, Any]) -> Task:
    task = load_task(workspace, keys["task"])
    copies = [*range(len(task.train))] * keys.get("copies", 1)
    task = replace(task, train=task.train.take(copies), adapts=keys.get("adapt", False))
    if "vectors" in keys:
        tables = load_task(workspace, keys["vectors"]).whole_tables
        task = replace(task, tables=tables, whole_tables=tables)
    return _as_kind(task, keys["kind"]) if "kind" in keys else task


def _as_kind(task: Task, kind: str) -> Task:
    """A graded task with labels of a kind that the released workspace lacks: three classes, or groups of six."""

    def relabelled(pairs: Pairs[Sentence]) -> Pairs[Sentence]:
        thirds = np.digitize(pairs.gold, np.quantile(task.train.gold, [1 / 3, 2 / 3])).astype(float)
        if kind == "classes":
            return replace(pairs, labels=thirds)
        return replace(pairs, labels=thirds // 2, groups=[str(row // 6) for row in range(len(pairs))])

    target = Target.of_classes(["low", "middle", "high"]) if kind == "classes" else Target(kind)
    return replace(task, target=target, **{name: relabelled(pairs) for name, pairs in task.splits.items()})


def _differences(values: dict[str, Any], golden: dict[str, Any]) -> Iterator[str]:
    now = flatten(values)
    for name, expected in flatten(golden).items():
        if name not in now or np.shape(now[name]) != np.shape(expected):
            yield f"{name} is missing, or has another length"
        elif not (gap := np.abs(np.subtract(now[name], expected)).max(initial=0)) <= TOLERANCE:
            yield f"{name} differs by {gap:.2g}"


def _kernels_pass() -> bool:
    command = [sys.executable, "-m", "pytest", "--quiet", f"tests/{_GPU_KERNELS}test_kernels.py"]
    return subprocess.run(command, cwd=PACKAGE_ROOT).returncode == 0


def unpack_release(folder: Path, release: str = "fa6b8db") -> Workspace:
    """The workspace that a release made, as it left it."""
    with tarfile.open(RELEASE / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Workspace(folder)


def vouch(workspace: Workspace) -> str:
    cases = {name: Case(workspace, keys) for name, keys in read_yaml(RELEASE / "cases.yaml").items()}
    golden, listed = json.loads(GOLDEN.read_bytes()), json.loads(VOUCHED.read_bytes())
    digests = dict(
        file_digests({file for case in cases.values() for code in case.code.values() for file in code.files})
    )
    edited = {name for name, digest in digests.items() if listed.get(name) != digest}
    problems, renewed = [], 0
    for name, case in cases.items():
        if any(golden.get(name, {}).get(part) != version for part, version in case.versions.items()):
            golden[name] = {"trial_id": case.vouched_id, **case.versions, "values": case.run()}
            renewed += 1
        elif any(edited.intersection(code.edited) for code in case.code.values()):
            problems += [f"\n  {name}: {text}" for text in list(case.departures(golden[name]))[:1]]
    in_mpcnn = {name for case in cases.values() if case.system.name == "mpcnn" for name in case.code["code"].edited}
    if any(name.startswith(_GPU_KERNELS) for name in edited & in_mpcnn) and not _kernels_pass():
        problems.append("\n  mpcnn: the GPU kernels' tests fail, or lack Triton")
    if problems:
        sys.exit(
            f"Nothing was vouched for, because results have changed:{''.join(problems)}\n"
            "If that is meant, give each of these systems a new `version`, and run this again. Its trials will rerun."
        )
    lines = (f"{json.dumps(name)}: {json.dumps(golden[name])}" for name in cases)
    write_text(GOLDEN, "{\n" + ",\n".join(lines) + "\n}\n")
    write_text(VOUCHED, json.dumps(digests, indent=1) + "\n")
    return f"Vouched for {len(edited)} edited file(s). {renewed} case(s) have new golden predictions."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(vouch(unpack_release(Path(scratch))))
