import numpy as np
import pytest

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import check_labels, infer_target, read_pairs


def labelled(labels, delimiter="\t"):
    return f"a{delimiter}b{delimiter}label\n" + "".join(f"x y{delimiter}z w{delimiter}{label}\n" for label in labels)


@pytest.mark.parametrize(
    ("labels", "options", "values"),
    [
        (["Yes", "no", "Y", "N"], {}, [1, 0, 1, 0]),
        (["TRUE", "False", "1.0", "0"], {}, [1, 0, 1, 0]),
        (["duplicate", "not_duplicate"], {}, [1, 0]),
        (["Ja", "nein", "ja"], {"positive": "ja"}, [1, 0, 1]),
        (["1.0", "-1"], {"positive": 1}, [1, 0]),
        (["−0.5", "+2", "1e-1", ".5"], {"encoding": "utf-8"}, [-0.5, 2, 0.1, 0.5]),
        (["4,400", "0,800"], {}, [4.4, 0.8]),
        (["4,5", "3.5"], {}, [4.5, 3.5]),
        (["1,234", "2"], {"decimal": "comma"}, [1.234, 2]),
        (["1,234", "2"], {"decimal": "point"}, [1234, 2]),
    ],
)
def test_labels_as_people_write_them(read, labels, options, values):
    assert [label for *_, label in read(labelled(labels), **options)[0]] == values


def test_semicolons_mean_that_commas_are_decimal(read):
    assert read(labelled(["4,400"], ";"))[0][0][2] == 4.4


def test_several_classes_that_count_as_no_get_a_note(read):
    assert "'neutral', 'nuetral'" in read(labelled(["entails", "neutral", "nuetral"]), positive="entails")[1]


@pytest.mark.parametrize("dash", "-\u2013")
@pytest.mark.parametrize(("labels", "positive"), [(["entailment", "neutral"], "entailment"), ([1, 0], None)])
def test_a_dash_is_no_label(read, dash, labels, positive):
    pairs, notes = read(labelled([dash, *labels]), positive=positive, encoding="utf-8")
    assert [label for *_, label in pairs] == [1, 0]
    assert notes.endswith(f"pairs skipped because their label is '{dash}': 1 (line 2).")


def test_only_dashes_are_no_labels_at_all(read):
    assert read(labelled("--"))[0] == [("x y", "z w", None)] * 2


@pytest.mark.parametrize(
    ("labels", "warns"), [([0, -1, 1], True), ([0, 2, "-1.0"], True), ([4.5, -1], True), ([-1, -0.5, 1], False)]
)
def test_a_lone_minus_one_gets_a_warning(read, labels, warns):
    assert ("the label -1 is read as a score" in read(labelled(labels))[1]) == warns


def test_votes_give_the_share_in_favour(read):
    pairs, notes = read(labelled(["(4, 1)", "(0,5)", "[3, 3]"]))
    assert [label for *_, label in pairs] == [0.8, 0, 0.5]
    assert "votes for and against: (4, 1) is 0.8" in notes


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["2", "1,234"], {}, "line 3: the mark in '1,234' could stand for decimals or for thousands"),
        (["2,5", "1.234"], {}, "line 3: the mark in '1.234'"),
        (["2", "NaN"], {}, "line 3: 'NaN' is not a label"),
        (["2", "1e999"], {}, "line 3: the label '1e999' is not a number"),
        (["2", "1_0"], {}, "line 3: the label '1_0' is not a number"),
        (["3.5", "yes"], {}, "line 3: the label 'yes' is a yes or no, but line 2"),
        (["(4, 1)", "(0, 0)"], {}, "line 3: the label '(0, 0)' holds no votes"),
        (["ja", "nein"], {"classes": False}, "--positive"),
        (["gleich", "anders"], {"positive": "glich"}, "Did you mean 'gleich'?"),
    ],
)
def test_doubtful_labels_are_refused(refusal, labels, options, message):
    assert message in refusal(labelled(labels), **options)


@pytest.mark.parametrize(
    ("labels", "given", "target"),
    [
        ([0, 1, 1], None, Target("binary")),
        ([0, 1, 1], (0, 5), Target("graded", 0, 5)),
        ([0.05, 0.9], None, Target("graded", 0, 1)),
        ([1.2, 4.9], None, Target("graded", 1, 5)),
        ([0.4, 5], None, Target("graded", 0, 5)),
        ([1, 4], None, Target("graded", 1, 4)),
        ([-3, 97], None, Target("graded", -3, 97)),
    ],
)
def test_the_target_follows_from_the_labels(labels, given, target):
    assert infer_target(np.array(labels, float), given) == target


@pytest.mark.parametrize(("labels", "message"), [([2, 2], "every label is 2"), ([1, 7], "outside the range 0 to 5")])
def test_labels_that_make_no_task_are_refused(labels, message):
    with pytest.raises(UserError, match=message):
        infer_target(np.array(labels, float), (0, 5))


def test_labels_are_checked_against_a_known_target(save):
    reading = read_pairs(save(labelled([1, 0.5])))
    check_labels(reading, Target("graded", 0, 5), "this task", strict=True)
    for target in (Target("binary"), Target("graded", 1, 5)):
        with pytest.raises(UserError, match=r"line 3: the label is 0\.5"):
            check_labels(reading, target, "this task", strict=True)
