import shutil

import made_up
import pytest
from lab import Lab

from mpsim.pipeline.tracking import Tracker


@pytest.fixture(scope="session")
def prepared_lab(tmp_path_factory, toy_task):
    """Made once, since a new MLflow database takes seconds. Its one run is then deleted."""
    from mlflow import MlflowClient

    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.prepare(toy_task("sick"), toy_task("msrvid", dev=False, pairs=48), toy_task("msrp", True, 128, dev=False))
    Tracker(lab.workspace).record(made_up.record(), study="warm-up", variant="full")
    client = MlflowClient(f"sqlite:///{lab.root}/mlflow.db")
    for run in client.search_runs([experiment.experiment_id for experiment in client.search_experiments()]):
        client.delete_run(run.info.run_id)
    return lab


@pytest.fixture
def new_lab(prepared_lab, tmp_path):
    labs = []

    def make():
        labs.append(Lab(shutil.copytree(prepared_lab.root, tmp_path / f"lab{len(labs)}")))
        return labs[-1]

    yield make
    for lab in labs:
        for sweep in lab.sweeps:
            sweep.close()


@pytest.fixture
def lab(new_lab):
    return new_lab()
