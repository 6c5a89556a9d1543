import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.reading import ReadOptions, Remembered, read_pairs, read_splits, stream_pairs

TRIPLES = [("A man cooks.", "Someone cooks.", 4.4), ("It rains.", "A dog runs.", 0.0), ("NA", "007", 2.0)]
PAIRS, SCORES = [row[:2] for row in TRIPLES], [row[2] for row in TRIPLES]
FRAME = pd.DataFrame(TRIPLES, columns=["sentence1", "sentence2", "score"])
UNLABELLED = FRAME.drop(columns="score")
NESTED = UNLABELLED.assign(labels=[{"score": score} for score in SCORES])


def triples(source, labels=None, **options):
    pairs = read_pairs(source, ReadOptions(**options), labels).pairs
    assert {type(sentence) for sentence in pairs.sentences} == {str}
    return list(zip(pairs.a, pairs.b, pairs.labels.tolist(), strict=True))


FORMS = {
    "frame": lambda: triples(FRAME),
    "columns in another order": lambda: triples(FRAME.iloc[:, ::-1].assign(id=[7, 8, 9], tags=[[], [1], [2]])),
    "another index": lambda: triples(FRAME.set_axis([9, 3, 3])),
    "categoricals": lambda: triples(FRAME.astype("category")),
    "nullable types": lambda: triples(FRAME.convert_dtypes()),
    "arrow types": lambda: triples(FRAME.convert_dtypes(dtype_backend="pyarrow")),
    "32-bit scores": lambda: triples(FRAME.astype({"score": "float32"})),
    "numbers for names": lambda: triples(pd.DataFrame(TRIPLES)),
    "numbers that name columns": lambda: triples(pd.DataFrame(TRIPLES).iloc[:, ::-1], 2, a_column=0, b_column=1),
    "named columns": lambda: triples(FRAME.set_axis([*"pqr"], axis=1), a_column="p", b_column=2, label_column="r"),
    "labels name a column": lambda: triples(FRAME.assign(label=1), "score"),
    "labels overrule a column": lambda: triples(FRAME.assign(score=1), SCORES),
    "a series goes by position": lambda: triples(UNLABELLED, pd.Series(SCORES, index=[2, 1, 0])),
    "a frame of labels": lambda: triples(UNLABELLED, FRAME[["score"]]),
    "pairs": lambda: triples(PAIRS, SCORES),
    "generators": lambda: triples(iter(PAIRS), iter(SCORES)),
    "arrays": lambda: triples(np.array(PAIRS), np.array(SCORES, np.float32)),
    "a series of pairs": lambda: triples(pd.Series(PAIRS), SCORES),
    "triples": lambda: triples(TRIPLES),
    "triples in another order": lambda: triples([row[::-1] for row in TRIPLES], a_column=3, label_column=1),
    "named tuples": lambda: triples(FRAME.itertuples()),
    "mappings": lambda: triples(FRAME.to_dict("records")),
    "a mapping of columns": lambda: triples(FRAME.to_dict("list")),
    "a key of objects": lambda: triples(NESTED, label_column="labels.score"),
    "labels name a key": lambda: triples(NESTED.to_dict("records"), "labels.score"),
    "both sentences in one cell": lambda: triples({"text": [f"{a}\r\n{b}" for a, b in PAIRS], "score": SCORES}),
    "rows to skip": lambda: triples([("x", "y"), *PAIRS], [1, *SCORES], skip_rows=1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pairs(form):
    assert FORMS[form]() == TRIPLES


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["yes", "No", "y"], {}),
        ([True, False, True], {}),
        (np.array([True, False, True]), {"positive": True}),
        (pd.Categorical(["ja", "nein", "ja"]), {"positive": "ja"}),
        ([2, 1, 2.0], {"positive": 2}),
    ],
)
def test_labels_of_two_classes(labels, options):
    for found in triples(PAIRS, labels, **options), triples(UNLABELLED.assign(label=labels), **options):
        assert [label for *_, label in found] == [1, 0, 1]


@pytest.mark.parametrize("labels", [[1, None, 0], [1, np.nan, 0], pd.array([True, pd.NA, False]), ["yes", "", "no"]])
def test_a_pair_without_its_label_is_skipped_with_a_warning(labels, caplog):
    assert triples(PAIRS, labels) == [(*PAIRS[0], 1), (*PAIRS[2], 0)]
    assert caplog.messages == ["pairs: pairs skipped because they have no label: 1 (row 2)."]


def test_dashes_and_minus_one_are_treated_as_in_a_file(caplog):
    assert triples(PAIRS, ["ja", "-", "nein"], positive="ja") == [(*PAIRS[0], 1), (*PAIRS[2], 0)]
    assert "their label is '-': 1 (row 2)" in caplog.text
    assert triples(UNLABELLED.assign(label=[0, -1, 1]))[1][2] == -1


def test_a_missing_sentence_is_empty_as_in_a_file(caplog):
    assert triples(FRAME.replace("NA", np.nan))[2] == ("", "007", 2)
    assert caplog.messages == ["pairs: pairs with an empty sentence: 1 (row 3)."]


@pytest.mark.parametrize(
    ("source", "labels", "message"),
    [
        (PAIRS, [1, 0], "3 pairs but 2 labels"),
        ({"a": ["x y", "z"], "b": ["x z"]}, None, "differ in length: 'a' has 2, 'b' has 1"),
        ([*PAIRS, ("x y", 5)], [*SCORES, 1], r"row 4: column 2 \('b'\) holds 5, but a sentence must be a string"),
        ([*PAIRS, (["x", "y"], "z")], [*SCORES, 1], "row 4: column 1 .* holds a list"),
        ([*PAIRS, (b"x y", "z")], [*SCORES, 1], "row 4: column 1 .* neither text nor a number"),
        (NESTED, None, "row 1: column 3 .* holds an object.*'labels.score'"),
        (FRAME.iloc[:0], None, "holds no pairs"),
        (pd.DataFrame(), None, "holds no pairs"),
        ([], [], "holds no pairs"),
        ("A man cooks. " * 50, None, "no such file. Pass a path, a data frame or a list"),
        (PAIRS[0], [1], "row 1: .* not 'A man cooks.'. Even a single pair goes in a list"),
        ({"a": "x y", "b": "z"}, None, "the column 'a' to hold a value for each pair, .* not the str 'x y'"),
        (None, None, "expected a path, a data frame or a list of pairs, not the NoneType"),
        (set(PAIRS), SCORES, "not the set"),
        (pyarrow.table({"a": ["x", "y"], "b": ["z", "w"]}), None, "Table is not a pandas frame"),
        ([*PAIRS, TRIPLES[0]], None, "row 4: 3 items"),
        ([[*"abcd"], [*"efgh"]], None, r"row 1: 4 items.* zip\(first, second\)"),
        (TRIPLES, SCORES, "`labels` is given too"),
        (PAIRS, None, "found no labels. Pass them"),
        (PAIRS, 0.5, "`labels` to hold a value for each pair"),
        (PAIRS, dict(enumerate(SCORES)), "not a mapping"),
        (PAIRS, [1, "maybe", 0], "row 2: the label 'maybe' is not a number"),
        (FRAME, "scores", "Did you mean 'score'"),
    ],
)
def test_a_mistake_is_explained(source, labels, message):
    with pytest.raises(UserError, match=message):
        triples(source, labels)


def test_labels_come_from_one_place(save):
    path = save(FRAME.to_csv())
    assert triples(str(path)) == TRIPLES
    assert triples(path, SCORES) == triples(path, "score") == TRIPLES
    with pytest.raises(UserError, match="both `labels` and `label_column`"):
        triples(FRAME, SCORES, label_column="score")
    with pytest.raises(UserError, match="a gold file labels only a file"):
        triples(PAIRS, gold=str(path))


def test_a_task_is_assembled_from_any_sources(save):
    dev = FRAME[:2].replace(r"\.$", " again.", regex=True)
    readings = read_splits({"train": PAIRS, "dev": dev, "test": save(FRAME.to_csv())}, labels={"train": SCORES})
    by_split = {split: [reading] for split, reading in readings.items()}
    task = RawTask("own", "own pairs", by_split).prepare()
    assert [pairs.gold.tolist() for pairs in task.splits.values()] == [SCORES, SCORES[:2], SCORES]
    assert task.train.a[0].words == ("A", "man", "cooks", ".")
    with pytest.raises(UserError, match="dev pairs, row 1: 'n/a' is not a label"):
        read_splits({"train": FRAME, "dev": [("a b", "c d", "n/a")]})


def test_pandas_is_not_imported():
    code = (
        f"from mpsim.pipeline.data.reading import *; read_pairs({TRIPLES}); import sys; exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


SENTENCE = st.text('ab é",;|\t\n', max_size=12).map(lambda middle: f" The {middle} end")
LABELS = [st.floats(-100, 100), st.integers(0, 5), st.booleans(), st.sampled_from(["yes", "no"])]


@settings(max_examples=150)
@given(
    data=st.data(),
    label=st.sampled_from(LABELS),
    names=st.sampled_from([("text_a", "text_b", "score"), ("premise", "hypothesis", "is_duplicate")]),
    order=st.permutations(range(3)),
    index=st.booleans(),
)
@pytest.mark.slow
def test_a_frame_and_the_csv_written_from_it_give_the_same_pairs(tmp_path_factory, data, label, names, order, index):
    whole, gappy = st.tuples(SENTENCE, SENTENCE, label), st.tuples(SENTENCE, SENTENCE | st.none(), label | st.none())
    rows = [data.draw(whole), *data.draw(st.lists(gappy, max_size=6))]
    frame, path = pd.DataFrame(rows, columns=names).iloc[:, order], tmp_path_factory.getbasetemp() / "frame.csv"
    frame.to_csv(path, index=index)
    found = triples(frame)
    assert found == triples(path, encoding="utf-8")
    assert len(found) == sum(label is not None for *_, label in rows)


def test_a_label_that_is_a_list_is_refused_beside_a_file_too(save):
    for source in (PAIRS, save(UNLABELLED.to_csv())):
        with pytest.raises(UserError, match="`labels` holds a list"):
            triples(source, [1, [0, 1], 0])


def test_the_items_of_tuples_keep_their_order_whatever_a_model_remembers():
    options = ReadOptions().remembering(Remembered(a_column="b", b_column="a"))
    assert list(stream_pairs(TRIPLES, options)) == PAIRS
