"""A workspace of toy tasks, and sweeps in it: in the test's own process, or as commands."""

import json
import os
import re
import signal
import subprocess
import time
import uuid
from contextlib import suppress

import psutil

from mpsim.pipeline.data.task import save_splits
from mpsim.pipeline.embeddings.settings import TABLES
from mpsim.pipeline.embeddings.table import save_table
from mpsim.pipeline.sweep.driver import run_sweep
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.workspace.paths import Workspace

PATIENCE_SECONDS = 600
_MARK = "MPSIM_TEST_SWEEP"


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Lab:
    def __init__(self, root):
        self.root, self.workspace, self.sweeps = root, Workspace(root), []

    def prepare(self, *tasks, **params):
        for task in tasks:
            save_splits(task, self.workspace.prepared / task.name)
            for table in TABLES:
                save_table(task.tables["glove"], self.workspace.embeddings / table / task.name)
        defaults = {
            "tasks": {task.name: {"folder": "unused", "train": "unused"} for task in tasks},
            "mpcnn": {"per_dimension_filters": 2, "hidden_units": 8},
            "train": {"epochs": 4, "batch_size": 16},
        }
        self.workspace.params.write_text(json.dumps(defaults | params))

    def study(self, name="study", text=None, **keys):
        path = self.workspace.studies / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text or json.dumps({"tasks": ["sick"]} | keys))
        return path

    def run(self, study, **options):
        """Run a study in the test's own process, and return its schedule. This is much the quickest way."""
        return run_sweep(self.workspace, study, in_process=True, **options)

    def start(self, study, *options, ray=False, **environment):
        """Launch `mpsim sweep`. Its trials run in its own process, unless the test needs `ray`."""
        return self.launch("mpsim", "sweep", study, *options, **environment, MPSIM_IN_PROCESS="0" if ray else "1")

    def launch(self, *command, **environment):
        self.sweeps.append(Sweep(self.root, command, environment))
        return self.sweeps[-1]

    def records(self):
        return Tracker(self.workspace).read()

    def manifest(self, name="study"):
        return Manifest.model_validate_json((self.workspace.manifests / f"{name}.json").read_bytes())

    def runs(self, uri=None):
        """The trial id and status of every MLflow run, straight from MLflow."""
        from mlflow import MlflowClient

        client = MlflowClient(uri or f"sqlite:///{self.root}/mlflow.db")
        runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
        return sorted((run.data.tags["trial_id"], run.info.status) for run in runs)

    def losses(self, trial_id, status):
        """The training losses that MLflow shows for a trial, in its runs of this status."""
        from mlflow import MlflowClient

        client = MlflowClient(f"sqlite:///{self.root}/mlflow.db")
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        runs = client.search_runs(experiments, f"tags.trial_id = '{trial_id}' AND attributes.status = '{status}'")
        return [each.value for run in runs for each in client.get_metric_history(run.info.run_id, "curve/train_loss")]


class Sweep:
    def __init__(self, folder, command, environment):
        self._mark = uuid.uuid4().hex
        self._log, self._output = folder / f"{self._mark}.log", folder / f"{self._mark}.out"
        with self._log.open("w") as log, self._output.open("w") as output:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                # Ray renames its processes over their environment, unless told not to.
                env=os.environ | environment | {_MARK: self._mark, "SPT_NOENV": "1"},
                stdout=output,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def output(self):
        return self._output.read_text()

    @property
    def ended(self):
        """The ids of the trials that this command ran to their end."""
        return re.findall(r"^\[.*?\] ([0-9a-f]{16}) ", self.log, re.MULTILINE)

    def wait_until(self, condition, what):
        def holds():
            alive = self.process.poll() is None
            value = condition()
            assert value or alive, f"the sweep ended before {what}:\n{self.log}"
            return value

        return wait_until(holds, what)

    def wait_for_trials(self, count):
        self.wait_until(lambda: len(self.ended) >= count, f"{count} trials")

    def finish(self, status=0, seconds=PATIENCE_SECONDS):
        assert self.process.wait(seconds) == status, self.log
        assert "Traceback" not in self.log
        wait_until(lambda: not self.processes(), "the sweep's processes to go", 30)
        return self

    def kill(self):
        self.process.kill()
        return self.finish(-signal.SIGKILL)

    def processes(self):
        """All that this command started, orphans included."""
        return [
            process
            for process in psutil.process_iter(["environ", "status"])
            if (process.info["environ"] or {}).get(_MARK) == self._mark and process.info["status"] != "zombie"
        ]

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
