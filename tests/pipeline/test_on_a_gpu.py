"""The commands, from end to end, on a real GPU."""

import json
import os
import re

import numpy as np
import pytest
from own_pairs import overlapping, train, write_pairs, write_vectors

from mpsim import load

pytestmark = pytest.mark.slow


def test_a_model_is_trained_there_and_scores_alike_on_the_cpu(cuda, tmp_path, empty_cache):
    rows, out = overlapping(200, seed=0), tmp_path / "model"
    vectors = write_vectors(tmp_path / "vectors.txt")
    train(write_pairs(tmp_path / "pairs.csv", rows), out, "--device", cuda, vectors=vectors)
    assert json.loads((out / "model.json").read_text())["history"]["provenance"]["device"].startswith(cuda)
    on_gpu, on_cpu = (load(out, device=device).score([row[:2] for row in rows]) for device in (cuda, "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-2)
    assert np.corrcoef(on_gpu, [row[2] for row in rows])[0, 1] > 0.5


def test_a_sweep_s_trials_share_it_and_run_the_kernels(cuda, lab):
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    sweep = lab.start(lab.study(variants={"full": {}}, seeds=[1, 2, 3]), ray=True, CUDA_VISIBLE_DEVICES=first).finish()
    assert re.search(r"Running [23] at a time .* 0\.\d+ GPU", sweep.log)
    ran = [
        (each.result.outcome, each.provenance.device[:4], each.provenance.kernels) for each in lab.records().values()
    ]
    assert ran == [("finished", cuda, "triton")] * 3
