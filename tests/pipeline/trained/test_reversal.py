"""Labels that are the wrong way round never give a saved model that is worse than chance."""

import json

import pytest
from own_pairs import directed, overlapping, questions, run, train, write_pairs

from mpsim import UserError, load

ROWS = overlapping(60, 0)
COSINE = ("--system", "cosine")


@pytest.mark.parametrize("flags", [COSINE, (*COSINE, "--holdout", 0), ("--system", "aligner", "--holdout", 0.3)])
def test_where_1_means_no_the_refusal_names_the_flag_that_works(vectors, tmp_path, flags):
    file = write_pairs(tmp_path / "pairs.csv", [(a, b, int(same < 3)) for a, b, same in ROWS])
    with pytest.raises(UserError, match=r"worse than chance.*--positive 0"):
        train(file, tmp_path / "model", *flags, vectors=vectors)
    assert not (tmp_path / "model").exists()
    train(file, tmp_path / "model", *flags, "--positive", 0, vectors=vectors)
    assert json.loads(run("evaluate", tmp_path / "model", file, "--json").out)["roc_auc"] > 0.8


def test_a_network_that_learns_the_reverse_is_kept_and_one_that_does_not_is_refused(vectors, tmp_path):
    file = write_pairs(tmp_path / "pairs.csv", [(a, b, 5 - same) for a, b, same in overlapping(200, 0)])
    with pytest.raises(UserError, match="distances"):
        train(file, tmp_path / "model", "--set", "train.epochs=1", "--set", "train.learning_rate=1e-9", vectors=vectors)
    train(file, tmp_path / "model", "--set", "train.epochs=6", vectors=vectors)
    assert load(tmp_path / "model").metrics["dev"]["pearson"] > 0.7


def test_distances_are_refused_with_the_way_to_turn_them(vectors, tmp_path):
    file = write_pairs(tmp_path / "pairs.csv", [(a, b, 5 - same) for a, b, same in ROWS])
    with pytest.raises(UserError, match="replace each by 5 minus itself"):
        train(file, tmp_path / "model", *COSINE, vectors=vectors)


def test_a_ranking_of_the_wrong_answers_is_refused(vectors, tmp_path):
    rows = [(*row[:3], 1 - row[3]) for row in questions(20, 0)]
    file = write_pairs(tmp_path / "pairs.csv", rows, ("id", "question", "answer", "label"))
    with pytest.raises(UserError, match="--positive 0"):
        train(file, tmp_path / "model", *COSINE, "--group-column", "id", vectors=vectors)
    train(file, tmp_path / "model", *COSINE, "--group-column", "id", "--positive", 0, vectors=vectors)


def test_dev_labels_that_run_the_other_way_are_refused_and_test_labels_decide_nothing(vectors, tmp_path):
    file = write_pairs(tmp_path / "pairs.csv", ROWS)
    other = write_pairs(tmp_path / "other.csv", [(a, b, 5 - same) for a, b, same in overlapping(40, 1)])
    with pytest.raises(UserError, match="worse than chance on the dev pairs"):
        train(file, tmp_path / "model", *COSINE, "--dev", other, vectors=vectors)
    assert "hardly follow" in train(file, tmp_path / "model", *COSINE, "--test", other, vectors=vectors).err


def test_dev_classes_that_are_mixed_up_are_refused(vectors, tmp_path):
    shifted = {"first": "second", "second": "neither", "neither": "first"}
    file = write_pairs(tmp_path / "pairs.csv", directed(300, 0))
    dev = write_pairs(tmp_path / "dev.csv", [(a, b, shifted[name]) for a, b, name in directed(150, 1)])
    with pytest.raises(UserError, match="worse than chance on the dev pairs"):
        train(
            file, tmp_path / "model", "--dev", dev, "--system", "twin_rnn", "--set", "train.epochs=8", vectors=vectors
        )
