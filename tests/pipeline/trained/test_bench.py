import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from mpsim.model.mpcnn.benchmark import Workload

pytestmark = pytest.mark.slow

FIGURES = {"train_pairs_per_s", "score_pairs_per_s", "reference_train_pairs_per_s", "sgemm_gflops", "peak_rss_mb"}


def test_bench_reports_its_figures_from_any_folder(mpsim, tmp_path):
    done = mpsim("bench", "--task", "sick", "--threads", 1, "--rounds", 1, "--sample", "--json", cwd=tmp_path)
    figures = json.loads(done.stdout)
    assert figures.keys() == FIGURES
    assert all(value > 0 for value in figures.values())


def test_a_saved_workload_is_timed_without_the_pipeline(mpsim, tmp_path):
    path = tmp_path / "workload"
    mpsim("bench", "--sample", "--save-workload", path)
    workload = Workload.load(path)
    np.testing.assert_array_equal(np.diff(workload.lengthened(10).pairs.offsets), 10 * np.diff(workload.pairs.offsets))
    small = replace(workload.architecture, max_window=1, per_dimension_filters=1, hidden_units=4)
    replace(workload, tables=[workload.tables[0][:, :4]], architecture=small).save(path)

    bare = "import sys; sys.modules['mpsim.pipeline'] = None; from mpsim.model.benchmark import main; main()"
    output = subprocess.check_output([sys.executable, "-c", bare, path, "--rounds=1", "--scaling"])
    scaling = {f"{work}_10x_{what}_time" for work in ("train", "score") for what in ("pairs", "length")}
    assert json.loads(output).keys() == FIGURES | scaling


def test_an_unknown_device_is_refused(mpsim):
    assert "choose cpu" in mpsim("bench", "--device", "abacus", fails=True).stderr
