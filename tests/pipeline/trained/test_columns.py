"""A model reads later pairs as it read its training's, through one reader."""

import json

import numpy as np
import pandas as pd
import pytest
from own_pairs import directed, overlapping, questions, run, write_pairs

import mpsim
from mpsim.pipeline.saved.mlflow_model import _load_pyfunc
from mpsim.pipeline.trained.mlflow_log import _signature

ROWS = overlapping(80, 0)
FRAME = pd.DataFrame(ROWS, columns=["old", "new", "verdict"]).join(
    pd.DataFrame(overlapping(80, 1), columns=["text1", "text2", "score"])
)
PAIRS = [row[:2] for row in ROWS]
COLUMNS = {"a_column": "old", "b_column": "new", "label_column": "verdict"}


@pytest.fixture
def train(vectors, tmp_path):
    def cosine(pairs, *labels, out="model", **options):
        settings = {"embeddings.glove.path": str(vectors)}
        mpsim.train(pairs, *labels, system="cosine", set=settings, out=tmp_path / out, threads=1, **options)
        return mpsim.load(tmp_path / out)

    return cosine


def evaluated(model, file, *flags):
    return json.loads(run("evaluate", model.folder, file, "--json", *flags).out)


def test_the_trainings_columns_win_over_better_known_names(train, tmp_path):
    model, file = train(FRAME, **COLUMNS), tmp_path / "pairs.csv"
    FRAME.to_csv(file)
    scores, metrics = model.score(PAIRS), model.evaluate(PAIRS, FRAME.verdict)
    assert metrics["pearson"] > 0.8
    for pairs in (FRAME, FRAME.iloc[:, ::-1], FRAME.to_dict("list"), file):
        assert np.array_equal(model.score(pairs), scores)
        assert (
            model.evaluate(pairs) == model.evaluate(pairs, "verdict") == model.evaluate(pairs, FRAME.verdict) == metrics
        )
    assert list(map(float, run("score", model.folder, file).out.split())) == scores.tolist()
    assert evaluated(model, file) == metrics
    assert f"{metrics['pearson']:.4f}" in run("compare", model.folder, model.folder, file).out


def test_options_and_tables_without_those_columns_are_read_as_before(train):
    model, others = train(FRAME, **COLUMNS), FRAME[["text1", "text2", "score"]]
    assert np.array_equal(model.score(others), model.score(others.to_numpy()[:, :2]))
    assert model.evaluate(FRAME, a_column="text1", b_column="text2", label_column="score") == model.evaluate(others)


def test_columns_without_a_header_are_remembered_by_their_place(train, tmp_path):
    FRAME.to_csv(file := tmp_path / "bare.csv", header=False, index=False)
    model = train(file, a_column=1, b_column=2, label_column=3)
    assert model.evaluate(file) == model.evaluate(ROWS)


def test_a_model_is_not_evaluated_against_its_own_predictions(train):
    frame = FRAME[["text1", "text2", "score"]]
    model = train(frame)
    scored = frame.rename(columns={"score": "label"}).assign(score=model.score(frame))
    with pytest.raises(mpsim.UserError, match="the label could be"):
        model.evaluate(scored)
    assert model.evaluate(scored.rename(columns={"label": "gold_label"})) == model.evaluate(frame)


def test_after_a_named_positive_truth_values_and_pairs_that_are_all_a_no_are_read(train):
    differ = (FRAME.verdict < 3).astype(int)
    model = train(PAIRS, differ, positive=0)
    assert model.evaluate(PAIRS, differ.astype(bool)) == model.evaluate(PAIRS, differ)
    noes = [pair for pair, label in zip(PAIRS, differ, strict=True) if label]
    assert model.evaluate(noes, [1] * len(noes))["accuracy"] == np.mean(model.score(noes) <= model.threshold)


def test_keys_of_objects_are_remembered(train):
    records = [{"a": a, "b": b, "score": 1, "labels": {"gold": label}} for a, b, label in ROWS]
    model = train(records, label_column="labels.gold")
    assert model.evaluate(records) == model.evaluate(ROWS)


def test_models_of_different_columns_are_not_compared_on_either(train, tmp_path):
    models = [train(FRAME, **COLUMNS).folder, train(FRAME, out="other", label_column="score").folder]
    FRAME.to_csv(file := tmp_path / "pairs.csv")
    with pytest.raises(mpsim.UserError, match=r"different columns: .*'old'.*'text1'.*--a-column"):
        run("compare", *models, file)


def test_a_served_model_takes_the_trainings_columns_or_a_and_b(train):
    from mlflow.exceptions import MlflowException
    from mlflow.models.utils import _enforce_schema

    model = train(FRAME, **COLUMNS)
    served, schema = _load_pyfunc(str(model.folder)), _signature((), model.sides).inputs
    for frame in (FRAME, pd.DataFrame(PAIRS, columns=["a", "b"])):
        assert np.array_equal(served.predict(_enforce_schema(frame.astype(object), schema)), model.score(PAIRS))
    with pytest.raises(MlflowException, match="'old' and 'new', or 'a' and 'b'"):
        served.predict(FRAME[["old"]])


def test_python_and_the_command_agree_on_which_label_means_yes(train, tmp_path):
    rows = [(a, b, int(same < 3)) for a, b, same in ROWS]
    model = train(rows, positive=0)
    metrics = evaluated(model, write_pairs(tmp_path / "pairs.csv", rows))
    assert metrics["roc_auc"] > 0.9
    assert model.evaluate(PAIRS, [row[2] for row in rows]) == metrics


def test_after_a_positive_word_1_still_means_yes(train):
    words = ["close" if same > 2 else "far" for *_, same in ROWS]
    model = train(PAIRS, words, positive="close")
    assert model.evaluate(PAIRS, words) == model.evaluate(PAIRS, [int(word == "close") for word in words])


def test_groups_are_remembered_and_checked_as_in_a_file(train, tmp_path, caplog):
    frame = pd.DataFrame(questions(12, 0), columns=["topic", "question", "answer", "label"])
    model = train(frame, group_column="topic")
    frame.to_csv(file := tmp_path / "pairs.csv")
    pairs = frame[["question", "answer"]]
    assert evaluated(model, file) == model.evaluate(frame) == model.evaluate(pairs, frame.label, frame.topic)
    assert model.evaluate(pairs, frame.label, [7, 7.0, "7", " 7", 7, *frame.topic[5:]]) == model.evaluate(frame)
    with pytest.raises(mpsim.UserError, match="row 2: the pair has no group"):
        model.evaluate(pairs, frame.label, ["q", " ", *frame.topic[2:]])
    model.evaluate(pairs, frame.label, [row // 10 for row in range(60)])
    assert "groups that hold more than one question" in caplog.text


def test_labels_may_be_a_generator_or_have_gaps(train):
    labels = pd.array([pd.NA, *FRAME.verdict[1:]], "Int64")
    model = train(PAIRS, (label for label in labels))
    expected = model.evaluate(ROWS[1:])
    for given in (labels, pd.Series(labels), iter(labels)):
        assert model.evaluate(iter(PAIRS), given) == expected


def test_classify_keeps_a_frames_index(train):
    frame = pd.DataFrame(directed(40, 0), columns=["premise", "hypothesis", "label"])
    model = train(frame)
    for sample in (frame.sample(9, random_state=0), frame.iloc[::-3, :2]):
        pd.testing.assert_frame_equal(model.classify(sample), model.classify(frame).loc[sample.index], atol=1e-5)


def test_no_command_passes_a_terminals_codes_on(train, tmp_path):
    rows = [(f"{a} {a} \x1b[2J", f"{b} {b} \x9b\x07", f"\x1b[31m{label}") for a, b, label in directed(40, 0)]
    file = write_pairs(tmp_path / "\x1b[1m.csv", [*rows, ("a", "b", "")])
    folder = train(file).folder
    commands = [
        ("inspect",),
        ("score", folder),
        ("score", "--csv", folder),
        ("evaluate", folder),
        ("compare", folder, folder),
    ]
    for command in commands:
        output = run(*command, file)
        assert "[31mfirst" in output.out
        assert not {"\x1b", "\x9b", "\x07"} & set(output.out + output.err)
    with pytest.raises(mpsim.UserError) as caught:
        run("inspect", file, "--positive", "absent", "--label-column", "label")
    assert "\x1b" not in str(caught.value)
