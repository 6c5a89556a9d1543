import numpy as np
import pytest

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import ReadOptions, check_labels, read_pairs, target_of
from mpsim.pipeline.data.reading.targets import infer_target, match_labels


def labelled(labels, delimiter="\t"):
    return f"a{delimiter}b{delimiter}label\n" + "".join(f"x y{delimiter}z w{delimiter}{label}\n" for label in labels)


@pytest.mark.parametrize(
    ("labels", "options", "values"),
    [
        (["Yes", "no", "Y", "N"], {}, [1, 0, 1, 0]),
        (["TRUE", "False", "1.0", "0"], {}, [1, 0, 1, 0]),
        (["duplicate", "not_duplicate"], {}, [1, 0]),
        (["Ja", "nein", "ja"], {}, [1, 0, 1]),
        (["no", "Sí"], {"encoding": "utf-8"}, [0, 1]),
        (["ja", "nein"], {"classes": True}, [0, 1]),
        (["Gleich", "anders", "gleich"], {"positive": "gleich"}, [1, 0, 1]),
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


def test_minus_one_and_one_are_no_and_yes_unless_the_task_is_graded(save):
    signed = read_pairs(save(labelled([1, -1, "+1", "-1.0"])))
    assert target_of([signed]) == Target("binary")
    assert check_labels(signed, Target("binary"), "it").pairs.gold.tolist() == [1, 0, 1, 0]
    assert target_of([signed], (-1, 1)) == Target("graded", -1, 1)
    assert check_labels(signed, Target("graded", -1, 1), "it").pairs.gold.tolist() == [1, -1, 1, -1]
    assert target_of([signed, read_pairs(save(labelled([0.5, -0.5])))]) == Target("graded", -1, 1)


def test_a_ranking_takes_minus_one_for_wrong(read):
    assert [label for *_, label in read(labelled([1, -1]), group_column="a")[0]] == [1, 0]


@pytest.mark.parametrize(("labels", "top"), [([0, -1, 1], 1), ([0, "-1.0", 4.5], 4.5)])
def test_a_lone_minus_one_is_refused_until_an_option_says_what_it_is(save, labels, top):
    file = save(labelled(labels))
    with pytest.raises(UserError, match=rf"line 3: .* --unlabelled -1\. .* --range -1 {top}\."):
        target_of([read_pairs(file)])
    assert read_pairs(file, ReadOptions(unlabelled=-1)).pairs.gold.tolist() == [0, top]
    assert target_of([read_pairs(file)], (-1, top)) == Target("graded", -1, top)


def test_minus_one_is_a_score_among_other_negative_ones(save):
    assert target_of([read_pairs(save(labelled([-1, -0.5, 1])))]) == Target("graded", -1, 1)


def test_any_mark_may_stand_for_a_missing_label(read):
    assert [label for *_, label in read(labelled([1, "N/A", 0]), unlabelled="n/a")[0]] == [1, 0]


def test_0_1_and_2_are_classes_beside_a_premise_and_scores_elsewhere(save, read):
    inference = read_pairs(save(labelled([2, 0, -1, 1]).replace("a\tb", "premise\thypothesis")))
    assert inference.pairs.gold.tolist() == [2, 0, 1]
    assert target_of([inference]).classes == ("0", "1", "2")
    assert target_of([inference], (0, 2)) == Target("graded", 0, 2)
    assert "the labels 0, 1 and 2 are read as scores" in read(labelled([2, 0, 1]))[1]
    rated = read_pairs(save(labelled([2, 0, 1]).replace("a\tb", "reference\thypothesis")))
    assert target_of([rated]) == Target("graded", 0, 2)


@pytest.mark.parametrize("mark", [-9, -100, -999])
def test_a_lone_label_far_below_the_rest_may_mean_none(save, mark):
    file = save(labelled([1, 0, mark, 1]))
    with pytest.raises(UserError, match=f"--unlabelled {mark}.*--range {mark} 1"):
        target_of([read_pairs(file)])
    assert target_of([read_pairs(file, ReadOptions(unlabelled=str(mark)))]) == Target("binary")
    assert target_of([read_pairs(save(labelled([mark, 0, -mark])))]) == Target("graded", mark, -mark)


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
        (["gleich", "anders"], {"classes": False}, "--positive"),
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
    assert infer_target(np.array(labels, float), given, "the labels") == target


@pytest.mark.parametrize(("labels", "message"), [([2, 2], "every label is 2"), ([1, 7], "outside the range 0 to 5")])
def test_labels_that_make_no_task_are_refused(labels, message):
    with pytest.raises(UserError, match=message):
        infer_target(np.array(labels, float), (0, 5), "the labels")


def test_labels_are_checked_against_a_known_target(save):
    reading = read_pairs(save(labelled([1, 0.5])))
    match_labels(reading, Target("graded", 0, 5), "this task", strict=True)
    for target in (Target("binary"), Target("graded", 1, 5)):
        with pytest.raises(UserError, match=r"line 3: the label is 0\.5"):
            match_labels(reading, target, "this task", strict=True)
