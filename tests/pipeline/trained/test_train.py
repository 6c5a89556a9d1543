import json

import numpy as np
import pytest
from own_pairs import TINY, overlapping, run, train, write_pairs

from mpsim.pipeline import UserError, load
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.trained.settings import TrainSettings


def description(model):
    return json.loads((model / "model.json").read_text())


@pytest.fixture
def file(tmp_path):
    return write_pairs(tmp_path / "pairs.csv", overlapping(40, seed=1))


def test_a_graded_task_learns_and_predicts_on_its_own_scale(graded):
    scores = load(graded.model).score([row[:2] for row in graded.rows])
    assert np.corrcoef(scores, [row[2] for row in graded.rows])[0, 1] > 0.85
    assert -20 <= scores.min() < 0 < 60 < scores.max() <= 80
    assert graded.out.split()[:4] == ["metric", "dev", "test", "pearson"]


@pytest.mark.parametrize(
    "told",
    [
        "sentence1",
        "scores from -20 to 80",
        "are held out as dev data",
        "3 of 103 test pairs",
        "Chose train.batch_size=32",
        "Chose train.epochs=25",
        "Epoch 1: train loss",
        " left",
    ],
)
def test_it_says_what_it_decided_and_how_far_it_is(graded, told):
    assert told in graded.err


def test_a_binary_task_with_few_positives_learns_and_is_calibrated(rare):
    metrics = description(rare.model)["history"]["metrics"]["test"]
    assert 0.93 < metrics["majority_accuracy"] < 0.97
    assert metrics["accuracy"] > metrics["majority_accuracy"]
    assert metrics["roc_auc"] > 0.95
    assert metrics["pr_auc"] > 0.7
    assert metrics["f1"] > 0.7
    assert load(rare.model).score([row[:2] for row in rare.rows]).mean() == pytest.approx(0.05, abs=0.025)
    assert "Chose train.balance_classes=true" in rare.err
    assert "majority_accuracy" in rare.out
    assert "constant" not in rare.err


def test_test_pairs_choose_nothing(graded, vectors, tmp_path):
    train(graded.file, tmp_path / "blind", vectors=vectors)
    pairs = [row[:2] for row in graded.rows]
    assert load(tmp_path / "blind").score(pairs).tolist() == load(graded.model).score(pairs).tolist()


def test_given_settings_beat_its_choices_and_the_named_recipe(file, vectors, tmp_path):
    (tmp_path / "mine.yaml").write_text("train: {epochs: 2}\n")
    train(file, tmp_path / "a", "--params", tmp_path / "mine.yaml", "--set", "train.batch_size=7", vectors=vectors)
    paper = ["--set", "train.recipe=paper", "--set", "train.batch_size=9", "--set", "train.epochs=1"]
    train(file, tmp_path / "b", *paper, vectors=vectors)
    first, second = (description(tmp_path / name)["settings"]["train"] for name in "ab")
    assert (first["epochs"], first["batch_size"]) == (2, 7)
    assert (second["optimizer"], second["batch_size"]) == ("sgd", 9)


def test_settings_that_the_system_does_not_read_get_a_warning(file, vectors, tmp_path):
    output = train(file, tmp_path / "model", "--system", "cosine", vectors=vectors)
    assert "--set train has no effect: --system cosine reads only cosine" in output.err


@pytest.mark.parametrize(
    ("system", "settings", "warning"),
    [
        (
            "cosine",
            {"train.epochs": 3},
            "train has no effect: --system cosine reads only cosine, and ignores",
        ),
        ("aligner", {"aligner": {"alignment": "cross", "floor": 0.1}}, "aligner.floor has no effect"),
        ("twin_rnn", {"train.hidden_rate": 2}, "train.hidden_rate has no effect"),
        ("mpcnn", {"mpcnn": {"horizontal": False, "horizontal_scale": 2}}, "mpcnn.horizontal_scale has no effect"),
        ("mpcnn", {"mpcnn.pos_scale": 2}, "mpcnn.pos_scale has no effect: --system mpcnn has no input pos."),
        ("mpcnn", {"embeddings.fasttext.epochs": 2}, "embeddings.fasttext has no effect"),
        ("mpcnn", {"mpcnn": {"inputs": ["paragram"], "paragram_scale": 2}, "embeddings.glove.path": "mine.txt"}, None),
        ("mpcnn", {"mpcnn.update_embeddings": True, "train.embedding_rate": 2}, None),
    ],
)
def test_each_ignored_setting_gets_one_warning(system, settings, warning, caplog):
    TrainSettings(system, None, settings).warn_of_unused()
    assert [message.startswith(f"--set {warning}") for message in caplog.messages] == [True] * bool(warning)


def test_a_params_file_gets_a_warning_only_for_what_it_changes_in_vain(tmp_path, caplog):
    TrainSettings("cosine", PACKAGE_ROOT / "params.yaml", {}).warn_of_unused()
    (file := tmp_path / "mine.yaml").write_text("train: {epochs: 3, swap: true}\nmpcnn: {hidden_units: 9}")
    TrainSettings("cosine", file, {}).warn_of_unused()
    assert caplog.messages == [
        f"{file}: train has no effect: --system cosine reads only cosine, and ignores train.epochs."
    ]


def test_a_holdout_beside_dev_pairs_gets_a_warning(file, vectors, tmp_path):
    options = ["--system", "cosine", "--dev", file, "--overwrite"]
    assert "--holdout" not in train(file, tmp_path / "model", *options, vectors=vectors).err
    output = train(file, tmp_path / "model", *options, "--holdout", 0.1, vectors=vectors)
    assert "Warning: --holdout has no effect: --dev gives the dev pairs" in output.err


def test_a_model_remembers_which_label_meant_yes(rare, vectors, tmp_path):
    file = write_pairs(tmp_path / "pairs.csv", [(a, b, int(same > 2)) for a, b, same in overlapping(200, seed=1)])
    train(file, tmp_path / "model", "--positive", "0", "--set", "train.epochs=6", vectors=vectors)
    assert json.loads(run("evaluate", tmp_path / "model", file, "--json").out)["roc_auc"] > 0.9
    assert json.loads(run("evaluate", tmp_path / "model", file, "--json", "--positive", "1").out)["roc_auc"] < 0.1
    with pytest.raises(UserError, match="different --positive"):
        run("compare", tmp_path / "model", rare.model, file)


def test_learnt_vectors_need_nothing_from_outside(file, tmp_path, empty_mirror, empty_cache):
    learned = ["--set", "mpcnn.inputs=[learned]", "--set", "embeddings.learned.dim=8", "--set", "train.epochs=1"]
    output = run("train", file, "--out", tmp_path / "model", *TINY, *learned, "--holdout", 0)
    assert "none held out" in output.err
    assert np.isfinite(load(tmp_path / "model").score([("wak wal", "wak new")])).all()
    assert not empty_cache.exists()


def test_constant_predictions_get_a_warning(vectors, tmp_path):
    file = write_pairs(tmp_path / "same.csv", [("wak wal", "wam wan", number % 2) for number in range(40)])
    output = train(file, tmp_path / "model", "--set", "train.epochs=1", vectors=vectors)
    assert "Warning: The predictions are constant" in output.err
    assert "The predictions are constant" in (tmp_path / "model" / "README.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "train.epoch=3"], "Did you mean 'epochs'"),
        (["--set", "mpcnn.inputs=[glov]"], "Did you mean 'glove'"),
        (["--set", "tasks.mine.holdout=0.2"], "for a workspace"),
        (["--set", "tuned.mpcnn.mine.train.epochs=2"], "for a workspace"),
        (["--set", "train.epochs=10000000000000000000"], "epochs must be at least 1 and at most 1,000,000"),
        (["--set", "mpcnn.per_dimension_filters=1000000"], "GB of memory, and the limit is 32.0 GB"),
        (["--set", "mpcnn={holistic_filters: 1000000, infinite_window: none}"], "GB of memory, and the limit"),
        (
            ["--set", "mpcnn.inputs=[learned]", "--set", "mpcnn.max_window=16", "--set", "embeddings.learned.dim=9999"],
            "GB of memory",
        ),
        (["--system", "twin_rnn", "--set", "twin_rnn.hidden_units=1000000"], "GB of memory, and the limit"),
        (["--system", "doc2vec_mlp", "--set", "doc2vec_mlp.hidden_layers=[99999, 99999]"], "GB of memory"),
        (["--set", "embeddings.fasttext.buckets=100000000"], "`buckets` times the largest of `dims`"),
        (["--threads", "1000000"], "at most 1,024"),
        (["--system", "mpcn"], "Did you mean 'mpcnn'"),
        (["--range", "5", "0"], "--range takes the lowest score"),
        (["--range", "0", "1e300"], "--range takes the lowest score"),
        (["--set", "cross_encoder.attention_across=1e-320"], "attention_across must be at least"),
        (["--range", "0", "3"], "outside the range 0 to 3"),
        (["--holdout", "1"], "--holdout is a share"),
        (["--device", "cuda:99"], "no device cuda:99"),
        (["--device", "gpu"], "Unknown device"),
        (["--dev", "absent.csv"], "absent.csv"),
        (["--set", "train.learning_rate=1e38", "--set", "train.optimizer=sgd"], "diverged"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(file, vectors, tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        train(file, tmp_path / "model", *arguments, vectors=vectors)
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("module", "inputs", "message"),
    [
        ("systems.checks", "glove", "ran out of memory: it would take"),
        ("embeddings.learned", "fasttext-20", "1.6 MB"),
    ],
)
def test_what_this_machine_has_no_memory_for_is_refused(file, vectors, tmp_path, monkeypatch, module, inputs, message):
    monkeypatch.setattr(f"mpsim.pipeline.{module}.allowed_memory", lambda: 10**6)
    with pytest.raises(UserError, match=message):
        train(file, tmp_path / "model", "--set", f"mpcnn.inputs=[{inputs}]", vectors=vectors)


def test_a_bad_destination_is_refused_before_anything_is_read(graded, vectors):
    with pytest.raises(UserError, match="--overwrite"):
        train("absent.csv", graded.model, vectors=vectors)


def test_the_word_overlap_stands_beside_the_result_and_a_model_below_it_is_warned_of(graded):
    def dice(a, b):
        first, second = set(a.split()), set(b.split())
        return 2 * len(first & second) / (len(first) + len(second))

    expected = np.corrcoef([dice(a, b) for a, b, _ in graded.rows], [label for *_, label in graded.rows])[0, 1]
    name, _, on_test = graded.out.splitlines()[-1].split()
    assert (name, float(on_test)) == ("baseline_pearson", pytest.approx(expected, abs=0.002))
    assert "of counting shared words" in graded.err  # these labels are that count
