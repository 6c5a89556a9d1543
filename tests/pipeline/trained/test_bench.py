import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from mpsim.model.benchmark import Workload, main, measure_gpu_work
from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import EncodedPairs
from mpsim.model.training.loop import Trainer
from mpsim.pipeline.core.files import PACKAGE_ROOT

pytestmark = pytest.mark.slow

FIGURES = {"train_pairs_per_s", "score_pairs_per_s", "reference_train_pairs_per_s", "sgemm_gflops", "peak_rss_mb"}


@pytest.mark.parametrize("recipe", [(), ("--recipe", "paper")], ids=["fast", "paper"])
def test_bench_reports_its_figures_from_any_folder(mpsim, tmp_path, recipe):
    done = mpsim("bench", "--task", "sick", *recipe, "--threads", 1, "--rounds", 1, "--sample", "--json", cwd=tmp_path)
    figures = json.loads(done.stdout)
    assert figures.keys() == FIGURES
    assert all(value > 0 for value in figures.values())


@pytest.mark.parametrize(("recipe", "sizes"), [("fast", {("adam", 64)}), ("paper", {("sgd", 1)})])
def test_every_timed_step_follows_the_recipe(recipe, sizes, tmp_path, monkeypatch):
    pairs = EncodedPairs(np.arange(8)[None], np.array([0, 4, 8]), np.array([[0, 1]]))
    small = Architecture(max_window=1, per_dimension_filters=1, hidden_units=4)
    Workload(pairs, [np.ones((8, 4), np.float32)], np.ones(1), Target("binary"), small).save(tmp_path / "workload")
    steps = set()
    monkeypatch.setattr(Trainer, "step", lambda self, chosen, *_: steps.add((self.recipe.optimizer, len(chosen))))
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "workload"), f"--recipe={recipe}", "--rounds=1", "--scaling"])
    main()
    assert steps == sizes


@pytest.mark.parametrize("option", [["--gpu-work"], ["--save-workload", "workload"]], ids=lambda option: option[0])
def test_the_papers_recipe_is_refused_where_nothing_is_timed(mpsim, tmp_path, option):
    assert "--recipe paper is for timings" in mpsim("bench", "--recipe=paper", *option, cwd=tmp_path, fails=True).stderr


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


def test_gpu_work_is_counted_without_a_gpu(mpsim, tmp_path):
    pytest.importorskip("triton", reason="needs Triton, which is made for Linux")
    lines = mpsim("bench", "--gpu-work", "--sample", "--rounds", 1, cwd=tmp_path).stdout.splitlines()
    launches, gigabytes, plain_launches, plain_gigabytes = (float(line.split()[-1]) for line in lines)
    assert 0 < launches < plain_launches / 5
    assert 0 < gigabytes < plain_gigabytes / 2


@pytest.mark.parametrize(
    ("dims", "words", "length", "gigabytes"), [((300,), 2300, 10, 1), ((300, 25, 200), 14000, 24, 3)]
)
def test_a_step_of_sicks_and_msrps_size_keeps_to_its_budget(dims, words, length, gigabytes):
    pytest.importorskip("triton", reason="needs Triton, which is made for Linux")
    random, rows = np.random.default_rng(0), [words, words, 50][: len(dims)]
    tokens = np.array([random.zipf(1.2, 128 * length) % count for count in rows])
    pairs = EncodedPairs(tokens, length * np.arange(129), np.arange(128).reshape(-1, 2))
    tables = [np.zeros(shape, np.float32) for shape in zip(rows, dims, strict=True)]
    architecture = Architecture(update_embeddings=len(dims) > 1, hidden_units=250 if len(dims) > 1 else 150)
    work = measure_gpu_work(Workload(pairs, tables, np.zeros(64), Target("graded", 0, 5), architecture), rounds=1)
    assert work["launches"] <= 130
    assert work["gigabytes"] <= gigabytes


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_the_bare_benchmark_refuses_a_device_that_is_not_there(device, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmark", "workload.npz", "--device", device])
    with pytest.raises(SystemExit):
        main()
    assert f"PyTorch can't use the device {device}: " in capsys.readouterr().err


def test_an_unknown_device_is_refused(mpsim):
    assert "Unknown device" in mpsim("bench", "--device", "abacus", fails=True).stderr


def test_the_manual_has_the_counts_that_the_command_gives(mpsim, mirror, tmp_path):
    pytest.importorskip("triton", reason="needs Triton, which is made for Linux")
    figures = json.loads(mpsim("bench", "--task", "sick", "--gpu-work", "--json", cwd=tmp_path).stdout)
    manual = (PACKAGE_ROOT / "docs" / "gpus.md").read_text("utf-8")
    assert {key: float(value) for key, value in re.findall(r"\| `(\w+)` \| ([\d.]+) \|", manual)} == figures
