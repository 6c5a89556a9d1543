import json

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.reading import ReadOptions, check_labels, options_for, read_pairs, read_splits, target_of

NLI = ("entailment", "neutral", "contradiction")
SORTED_NLI = tuple(sorted(NLI))
LABELS = [*NLI, *NLI]


def pairs(labels):
    return [(f"A man cooks dish number {n}.", f"Someone makes meal {n}.", label) for n, label in enumerate(labels)]


def table(labels, header="premise\thypothesis\tlabel", row="{a}\t{b}\t{y}"):
    lines = [row.format(a=a, b=b, y=y, n=n) for n, (a, b, y) in enumerate(pairs(labels))]
    return "\n".join([header, *lines] if header else lines)


def names(reading):
    return [reading.classes[int(label)] for label in reading.pairs.labels]


@pytest.fixture
def reading(save):
    return lambda content, **options: read_pairs(save(content), ReadOptions(**options))


@pytest.fixture
def parquet():
    def content(labels, classes):
        metadata = {"huggingface": json.dumps({"info": {"features": {"y": {"names": classes, "_type": "ClassLabel"}}}})}
        columns = dict(zip("aby", zip(*pairs(labels), strict=True), strict=True))
        pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), file := pyarrow.BufferOutputStream())
        return file.getvalue().to_pybytes()

    return content


@pytest.mark.parametrize(
    ("labels", "options", "classes", "numbers"),
    [
        (["b", "B", "a", "b "], {}, ("a", "b"), [1, 1, 0, 1]),
        (
            ["not_same_topic", "Not Same-Topic", "other", "not_same_topic"],
            {},
            ("not_same_topic", "other"),
            [0, 0, 1, 0],
        ),
        (["çelişki", "ÇELİŞKİ", "nötr", "no\u0308tr"], {}, ("nötr", "çelişki"), [1, 1, 0, 0]),
        (["m²", "other.", "other", "other"], {}, ("m²", "other"), [0, 1, 1, 1]),
        (["A-", "A", "A+"], {}, ("A", "A+", "A-"), [2, 0, 1]),
        (["yes", "no", "maybe", "maybe", "no"], {}, ("maybe", "no", "yes"), [2, 1, 0, 0, 1]),
        (["e", "n", "c"], {}, ("c", "e", "n"), [1, 2, 0]),
        (["support", "none", "attack", "-"], {}, ("attack", "none", "support"), [2, 1, 0]),
        (["10", "2", "2.0", "1"], {"classes": True}, ("1", "2", "10"), [2, 1, 1, 0]),
        (["4>", "3", "4s"], {"classes": True}, ("3", "4>", "4s"), [1, 0, 2]),
        (["2", "-1", "0.0", "Neutral"], {"class_names": NLI}, NLI, [2, 0, 1]),
        (["1", "-1"], {"class_names": "1, 0, -1"}, ("1", "0", "-1"), [0, 2]),
        (["n/a", "ok"], {"class_names": "ok,n/a"}, ("ok", "n/a"), [1, 0]),
    ],
)
def test_classes_as_people_write_them(reading, labels, options, classes, numbers):
    found = reading(table(labels), encoding="utf-8", **options)
    assert (found.classes, found.pairs.labels.tolist()) == (classes, numbers)


@given(
    st.lists(st.tuples(st.sampled_from(NLI), st.sampled_from([str, str.upper, str.title])), min_size=1), st.randoms()
)
def test_the_order_of_the_rows_changes_no_class(written, random):
    rows = pairs([spell(name) for name, spell in written])
    first, second = read_pairs(rows), read_pairs(random.sample(rows, len(rows)))
    assert [name.lower() for name in names(first)] == [name for name, _ in written]
    assert first.classes == second.classes
    assert dict(zip(first.pairs.a, first.pairs.labels, strict=True)) == dict(
        zip(second.pairs.a, second.pairs.labels, strict=True)
    )


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("label,Hypothesis,Premise", "{y},{b},{a}", {}),
        (None, "{a},{b},{y}", {}),
        (None, "{y};{a};{b}", {}),
        (None, "{n}\t{a}\t{b}\t{y}", {}),
        ("Erster Satz,Zweiter Satz,Art", "{a},{b},{y}", {}),
        ("genre,a,b,judgment", "news-{y},{a},{b},{y}", {}),
        ("gold_label,sentence1,sentence2,label1,label2", "{y},{a},{b},{y}x,{y}y", {}),
        ("a,b,relatedness_score,entailment_judgment", "{a},{b},3.{n},{y}", {"classes": True}),
        ("a,b,label,label_text", "{a},{b},{n},{y}", {"classes": True}),
        (None, '{{"gold_label": "{y}", "annotator_labels": ["{y}"], "sentence1": "{a}", "sentence2": "{b}"}}', {}),
    ],
)
def test_a_column_of_classes_is_found(reading, header, row, options):
    found = reading(table(LABELS, header, row), **options)
    assert list(zip(found.pairs.a, found.pairs.b, names(found), strict=True)) == pairs(LABELS)


@pytest.mark.parametrize("header", ["", "前提,假设,标签\n"])
def test_classes_in_a_script_without_spaces_are_no_sentences(reading, header):
    found = reading(
        header + "".join(f"第{n}个人在做饭,有人在做第{n}道菜,{'蕴含' if n % 2 else '矛盾'}\n" for n in range(6))
    )
    assert (found.pairs.b[0], names(found)) == ("有人在做第0道菜", ["矛盾", "蕴含"] * 3)


def test_pairs_of_single_words_have_classes_too(reading):
    found = reading("cat,animal,broader\nhot,cold,opposite\noak,tree,broader\nup,down,opposite\n")
    assert (found.pairs.a, names(found)) == (["cat", "hot", "oak", "up"], ["broader", "opposite"] * 2)


def test_where_a_pair_comes_from_is_not_its_class(read):
    assert {label for *_, label in read(table(["news", "chat"] * 3, "a\tb\tgenre"))[0]} == {None}


def test_classes_come_from_memory_and_from_a_gold_file(reading, save):
    frame = pd.DataFrame(pairs(LABELS), columns=["premise", "hypothesis", "label"]).astype({"label": "category"})
    assert names(read_pairs(frame)) == names(read_pairs([pair[:2] for pair in pairs(LABELS)], labels=LABELS)) == LABELS
    save("\n".join(LABELS), "gold.txt")
    assert names(reading(table(LABELS, None, "{a}\t{b}"), gold="gold.txt")) == LABELS


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["4.5", "3", "high", "2"], {}, "line 4: the label 'high' is not a number"),
        (["yes", "no", "yse", "no"], {}, "line 4: the label 'yse' is not a number, nor yes or no"),
        (["yes", "no"] * 100 + ["unsure"] * 3, {}, "line 202: the label 'unsure'"),
        ([*NLI, "2"], {}, "line 5: the label '2' is a number, but others are names"),
        ([*NLI, "#REF!"], {}, "line 5: '#REF!' is not a label"),
        ([*NLI, "n/a"], {}, "line 5: 'n/a' is not a label"),
        ([f"pair-{n}" for n in range(6)], {}, "look like ids or free text"),
        ([*NLI, "I could not decide, since the second sentence may be about another man"], {}, "line 5: .* free text"),
        ([f"class {n}" for n in range(101)] * 2, {"classes": True}, "past the limit of 100 classes"),
        (["1", "3"], {"class_names": NLI}, "line 3: the label '3' is none of .* from 0 to 2"),
        (["nuetral"], {"class_names": NLI}, "line 2: .* Did you mean 'neutral'"),
        (["-1", "-1.0"], {"class_names": NLI}, "found no labels"),
    ],
)
def test_what_only_looks_like_classes_is_refused(reading, labels, options, message):
    with pytest.raises(UserError, match=message):
        reading(table(labels), **options)


@pytest.mark.parametrize(
    ("labels", "options", "warning"),
    [
        ([*LABELS, "nuetral"], {}, "line 8: the class 'nuetral' has only 1 pair. Did you mean 'neutral'?"),
        ([*LABELS * 20, "entailmnt", "entailmnt"], {}, "line 122: the class 'entailmnt' has only 2 pairs. Did you"),
        ([*LABELS, "other"], {}, "line 8: the class 'other' has only 1 pair. That is too few"),
        (["1 star", "5 stars"] * 2, {}, "labels such as '1 star' are read as classes"),
        ([0, 1, -1] * 2, {"classes": True}, "the label -1 is read as a class"),
        ([0, 2] * 2, {"class_names": NLI}, "no pair has the class 'neutral'"),
    ],
)
def test_doubtful_classes_get_a_warning(reading, caplog, labels, options, warning):
    target_of([reading(table(labels), **options)])
    assert [message for message in caplog.messages if warning in message]


def test_clean_classes_make_a_task_without_a_warning(reading, caplog):
    assert target_of([reading(table(LABELS))]) == Target.of_classes(SORTED_NLI)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("labels", "range", "message"), [(["hidden"] * 2, None, "every label is 'hidden'"), (NLI, (0, 2), "for scores")]
)
def test_classes_that_make_no_task_are_refused(reading, labels, range, message):
    with pytest.raises(UserError, match=message):
        target_of([reading(table(labels))], range)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": NLI}, "go in class_names"),
        ({"class_names": "one"}, "two or more names"),
        ({"class_names": "a,b,A"}, "named twice"),
        ({"class_names": [True, False, "maybe"]}, "in quotes"),
        ({"class_names": NLI, "classes": False}, "switched off"),
        ({"classes": True, "positive": "neutral"}, "positive is for labels that mean yes or no"),
        ({"class_names": NLI, "group_column": 1}, "group_column is for labels that mean yes or no"),
    ],
)
def test_options_that_cannot_hold_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        validate(ReadOptions, options, "the command line")


@pytest.mark.parametrize(
    ("declared", "options", "classes"),
    [
        (NLI, {}, NLI),
        (["1", "2", "3"], {}, ("1", "2", "3")),
        (NLI, {"class_names": SORTED_NLI}, NLI),
        (["LABEL_0", "LABEL_1", "LABEL_2"], {"class_names": NLI}, NLI),
    ],
)
def test_parquet_names_its_classes(reading, parquet, declared, options, classes):
    found = reading(parquet([2, -1, 0, 1], declared), **options)
    assert (target_of([found]).classes, found.pairs.labels.tolist()) == (classes, [2, 0, 1])


def test_parquets_classes_still_serve_as_scores_or_as_yes_and_no(reading, parquet):
    three, two = parquet([2, 0, 1], NLI), parquet([1, 0], ["entailment", "not_entailment"])
    assert target_of([reading(three)], (0, 2)) == target_of([reading(three, classes=False)]) == Target("graded", 0, 2)
    assert check_labels(reading(three), Target("graded", 0, 2), "the model").pairs.labels.tolist() == [2, 0, 1]
    for positive in (0, "Entailment"):
        assert reading(three, positive=positive).pairs.labels.tolist() == [0, 1, 0]
    assert target_of([reading(two)]) == Target("binary")
    assert names(reading(two, classes=True)) == ["not_entailment", "entailment"]


def test_other_files_are_matched_to_the_classes_by_name(reading, parquet):
    target = Target.of_classes(NLI)
    for other in (table(["NEUTRAL", "Contradiction"]), parquet([2, 0], ["contradiction", "unused", "neutral"])):
        matched = check_labels(reading(other), target, "the model")
        assert (matched.classes, matched.pairs.labels.tolist()) == (NLI, [1, 2])


def test_a_file_with_only_the_yes_and_no_of_three_classes_is_matched_too():
    readings = read_splits({"train": pairs(["yes", "no", "maybe"] * 2), "dev": pairs(["no", "yes"])})
    target = target_of([readings["train"]])
    alone = read_pairs(pairs(["no", "yes"]), options_for(target, ReadOptions()))
    for dev in (readings["dev"], alone):
        assert check_labels(dev, target, "the model").pairs.labels.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("labels", "options", "target", "message"),
    [
        (["neutral", "other"], {}, Target.of_classes(NLI), "line 3: the training data has no class 'other'"),
        ([0, 1], {}, Target.of_classes(NLI), "read as numbers .* --class-names"),
        ([0, 1], {"classes": True}, Target.of_classes(NLI), "line 2: .* no class '0'.* --class-names"),
        (NLI, {}, Target("binary"), "the labels are the classes .* --positive"),
    ],
)
def test_labels_that_the_model_lacks_are_refused(reading, labels, options, target, message):
    with pytest.raises(UserError, match=message):
        check_labels(reading(table(labels), **options), target, "the model")
