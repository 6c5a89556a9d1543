"""A tuning of a release opens, keeps its results, and goes on."""

import pytest

import mpsim
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.tuning.folder import TuningState

FILES = {"pairs": "own/graded/train.csv", "test": "own/graded/test.csv", "out": "tuned"}
VECTORS = {"embeddings.glove.path": "vectors/sample-12.txt", "embeddings.encoder.model": "encoder"}


@pytest.mark.parametrize("release", ["11d36a2"])
def test_a_released_tuning_goes_on_and_trains_no_sound_trial_again(released, monkeypatch, caplog):
    def digest_where_it_was_made(value):
        as_released = {key: f"/tmp/release/{path}" for key, path in VECTORS.items()}
        return value_digest([*value[:-1], as_released] if isinstance(value, list) else value)

    monkeypatch.chdir(released)
    monkeypatch.setattr("mpsim.pipeline.tuning.folder.value_digest", digest_where_it_was_made)
    caplog.set_level("INFO", "mpsim")
    metrics = mpsim.load("tuned").metrics
    before = (released / "tuned.tuning" / ".mpsim" / "ended-v1.txt").read_text().split()

    result = mpsim.tune(**FILES, minutes=60, system=["cosine", "aligner"], set=VECTORS, in_process=True)
    is_old = result.trials["trial_id"].isin(before)
    assert is_old.sum() == 45
    # The release cut long texts off, so the five folds of the encoder's cosine run again.
    new = result.trials[~is_old]
    assert list(zip(new["system"], new["seed"], strict=True)) == [("cosine", 0)] * 5
    assert result.model.metrics == metrics
    assert "Retraining" not in caplog.text
    assert "Scoring the" not in caplog.text


def test_a_released_tuning_keeps_the_weights_of_mpcnn_unpaired():
    state = TuningState.model_validate({"format": 1, "contenders": ["cosine", "mpcnn"]})
    assert (state.learners, state.pinned) == (["cosine", "mpcnn"], {"mpcnn.paired_weights": False})
