from dataclasses import replace

import pytest

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.settings import TaskSettings
from mpsim.pipeline.data.task import load_splits, save_splits
from mpsim.pipeline.data.task_files import prepare_task

TRAIN = [(f"The cat {n} sleeps.", f"A dog {n} barks.", n % 11) for n in range(44)]


@pytest.fixture
def prepare(tmp_path):
    def write_and_prepare(train=TRAIN, test=None, dev_rows=None, header="sentence1,sentence2,score", **settings):
        files = {split: rows for split, rows in {"train": train, "dev": dev_rows, "test": test}.items() if rows}
        for split, rows in files.items():
            (tmp_path / f"{split}.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        names = {split: f"{split}.csv" for split in files}
        return prepare_task("pets", TaskSettings(**{"folder": "own"} | names | settings), tmp_path, None)

    return write_and_prepare


def test_a_task_of_two_lines_gets_a_range_and_dev_pairs(prepare):
    task = prepare(holdout=0.25)
    assert (task.target, task.source, task.test) == (Target("graded", 0, 10), "own/train.csv", None)
    assert len(task.dev) == 11
    assert sorted(sentence.text for sentence in [*task.train.a, *task.dev.a]) == sorted(row[0] for row in TRAIN)
    assert task.train.a[0].words[:2] == ("The", "cat")
    assert prepare(holdout=0).dev is None


def test_pairs_in_both_training_and_test_data_are_kept_and_reported(prepare, capsys):
    task = prepare(test=[("a dog 3 barks.", "The cat 3 sleeps.", 3), ("New.", "Also new.", 7)])
    assert len(task.test) == 2
    assert "1 of 2 test pairs" in task.source
    assert "1 of 2 test pairs" in capsys.readouterr().err


COPIES = [TRAIN[0], ("a dog 3 barks.", "THE  cat 3 sleeps.", 3)]
NEW = [("One thing.", "Another thing.", 3), ("The cat 3 sleeps.", "That thing.", 8)]


def test_dev_pairs_that_are_training_pairs_are_left_out(prepare):
    task = prepare(dev_rows=COPIES + NEW)
    assert (len(task.train), task.dev.gold.tolist()) == (44, [3, 8])
    assert task.source == "own/train.csv; left out 2 of the 4 dev pairs, which training has too"


@pytest.mark.parametrize("rows", [COPIES, COPIES + NEW[:1]])
def test_pairs_are_held_out_if_the_dev_file_has_too_little_of_its_own(prepare, rows):
    task, without = prepare(dev_rows=rows), prepare()
    assert (task.train.a, task.dev.a) == (without.train.a, without.dev.a)
    assert prepare(dev_rows=rows, holdout=0).dev is None


def test_a_benchmark_keeps_its_official_dev_pairs(prepare):
    assert len(prepare(dev_rows=COPIES + NEW, folder="data/raw/sick").dev) == 4
    assert len(prepare(dev_rows=COPIES + NEW, folder="own/sick").dev) == 2


def test_test_labels_never_widen_the_range(prepare, capsys):
    test = [("One thing.", "Another thing.", 3), ("This thing.", "That thing.", 12)]
    assert prepare(test=test).target == Target("graded", 0, 10)
    assert "the label is 12" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"test\.csv, line 3: the label is 12"):
        prepare(test=test, range=(0, 10))
    with pytest.raises(UserError, match="labels of this task are 0 or 1"):
        prepare(train=[(a, b, score % 2) for a, b, score in TRAIN], test=test)


def test_the_readers_options_apply_and_its_messages_name_their_keys(prepare):
    rows = [(a, b, "cat" if score else "dog") for a, b, score in TRAIN]
    assert prepare(rows, positive="cat").target.kind == "binary"
    with pytest.raises(UserError, match=r"the key tasks\.pets\.positive"):
        prepare(rows, classes=False)


def test_a_wrong_number_of_pairs_is_refused(prepare):
    with pytest.raises(UserError, match=r"44 pairs, but tasks\.pets\.pairs expects 45"):
        prepare(pairs={"train": 45})


def test_a_missing_file_names_its_key(prepare):
    with pytest.raises(UserError, match=r"dev\.csv is missing.*tasks\.pets\.dev"):
        prepare(dev="dev.csv")


@pytest.fixture
def from_files(tmp_path):
    """Each file has a pair for each of its labels, and sentences that start with its name."""

    def write_and_prepare(labels_by_file, **settings):
        for name, labels in labels_by_file.items():
            rows = [f"{name} has cat {row}.\t{name} has dog {row}.\t{label}\n" for row, label in enumerate(labels)]
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text("".join(["sentence1\tsentence2\tscore\n", *rows]))
        return prepare_task("pets", TaskSettings(folder="own", holdout=0, **settings), tmp_path, None)

    return write_and_prepare


def origins(pairs):
    """The file and the label of each pair."""
    sides = zip(pairs.a, pairs.b, pairs.gold.tolist(), strict=True)
    return [(a.text.split()[0], label) for a, b, label in sides if b.text == a.text.replace("cat", "dog")]


def test_training_files_are_joined_in_order_and_each_once(from_files):
    files = {"old.tsv": [5, 4], "new/b.tsv": [3], "new/a.tsv": [0, 2], "new/._a.tsv": [1]}
    task = from_files(files, train=["old.tsv", "new/*.tsv", "new/../old.tsv"], pairs={"train": 5})
    assert origins(task.train) == [("old.tsv", 5), ("old.tsv", 4), ("new/a.tsv", 0), ("new/a.tsv", 2), ("new/b.tsv", 3)]
    assert task.target == Target("graded", 0, 5)


def test_a_pattern_never_takes_dev_or_test_files(from_files):
    files = {"a.tsv": [0, 5], "dev.tsv": [2], "news.tsv": [3]}
    scored = {"dev": "./dev.tsv", "test": {"news": "news.tsv"}}
    assert origins(from_files(files, train="*.tsv", **scored).train) == [("a.tsv", 0), ("a.tsv", 5)]
    with pytest.raises(UserError, match=r"n\*\.tsv matches only dev and test files.*tasks\.pets\.train"):
        from_files(files, train=["a.tsv", "n*.tsv"], **scored)
    with pytest.raises(UserError, match=r"\*\.csv matches no file"):
        from_files(files, train=["a.tsv", "*.csv"])


def test_a_file_whose_name_looks_like_a_pattern_is_that_file(from_files):
    assert origins(from_files({"a[1].tsv": [0, 5], "a1.tsv": [2]}, train="a[1].tsv").train)[0] == ("a[1].tsv", 0)


def test_a_wrong_total_lists_each_files_share(from_files):
    with pytest.raises(UserError, match=r"has 3 pairs, but .* expects 4:\n.*a\.tsv: 2\n.*b\.tsv: 1\n"):
        from_files({"a.tsv": [0, 5], "b.tsv": [3]}, train="*.tsv", pairs={"train": 4})


def test_a_file_on_a_smaller_scale_gets_a_warning(from_files, capsys):
    from_files({"graded.tsv": [0, 5], "binary.tsv": [0, 1]}, train="*.tsv")
    (warning,) = capsys.readouterr().err.splitlines()
    assert "binary.tsv: no label is above 1" in warning


def test_tracks_keep_their_order_and_their_own_pairs(from_files):
    files = {"train.tsv": [0, 5], "x.tsv": [1, 2, 3], "y.tsv": [4]}
    task = from_files(files, train="train.tsv", test={"4b": "y.tsv", 1: "x.tsv"}, pairs={"test": 4})
    by_track = [(name, origins(task.test)[rows]) for name, rows in task.track_rows.items()]
    assert by_track == [("4b", [("y.tsv", 4)]), ("1", [("x.tsv", 1), ("x.tsv", 2), ("x.tsv", 3)])]
    assert from_files(files, train="train.tsv", test="x.tsv").tracks == {}


def test_a_bad_label_is_traced_to_its_track(from_files):
    files = {"train.tsv": [0, 5], "x.tsv": [1, 2], "y.tsv": [4, 7]}
    with pytest.raises(UserError, match=r"y\.tsv, line 3: the label is 7"):
        from_files(files, train="train.tsv", test={"x": "x.tsv", "y": "y.tsv"}, range=(0, 5))


def test_tracks_and_parses_survive_storing(from_files, tmp_path):
    task = from_files({"train.tsv": [0, 5], "x.tsv": [2]}, train="train.tsv", test={"z": "x.tsv", "a": "train.tsv"})
    parsed = [Sentence("Cats sleep", ("Cats", "sleep"), ("NNS", "VBP"), (1, 1), ("nsubj", "ROOT"))] * 2
    save_splits(replace(task, train=Pairs(parsed, parsed, task.train.gold)), tmp_path / "pets")
    stored = load_splits(tmp_path / "pets")
    assert list(stored.tracks.items()) == [("z", 1), ("a", 2)]
    assert stored.train.a == parsed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": []}, "train: expected a file or a list"),
        ({"train": {"a": "a.csv"}}, "train: expected a file or a list"),
        ({"test": ["a.csv", "b.csv"]}, "test: expected a file, or a file for each track"),
        ({"test": {}}, "test: expected a file, or a file for each track"),
        ({"test": {"news": None}}, "test: expected a file, or a file for each track"),
        ({"test": {"old/news": "a.csv"}}, "test: rename the track 'old/news'"),
    ],
)
def test_misshapen_files_settings_get_one_message(settings, message):
    with pytest.raises(UserError, match=rf"\Aparams\.yaml: {message}.*\Z"):
        validate(TaskSettings, {"folder": "own", "train": "a.csv"} | settings, "params.yaml")


@pytest.fixture
def prepare_files(tmp_path):
    def write_and_prepare(files, **settings):
        for name, lines in files.items():
            (tmp_path / name).write_text("\n".join(lines))
        return prepare_task("own", TaskSettings(folder="own", holdout=0, **settings), tmp_path, None)

    return write_and_prepare


def classed(*labels, header="premise,hypothesis,label"):
    return [header, *(f"A {label} cat sits.,A pet {n} rests.,{label}" for n, label in enumerate(labels))]


def asked(*questions):
    rows = [f"{n},What is {it}?,It is {it} {y}.,{y}" for n, it in enumerate(questions, 1) for y in (1, 0)]
    return ["id,question,answer,label", *rows]


def test_every_file_shares_the_classes_of_the_training_files(prepare_files):
    files = {"1.csv": classed("red", "tan"), "2.csv": classed("blue", "red"), "dev.csv": classed("TAN", "Blue")}
    task = prepare_files(files, train=["1.csv", "2.csv"], dev="dev.csv")
    assert task.target == Target.of_classes(["blue", "red", "tan"])
    assert (task.train.gold.tolist(), task.dev.gold.tolist()) == ([1, 2, 0, 1], [2, 0])
    with pytest.raises(UserError, match=r"dev\.csv, line 3: the training data has no class 'Blue'"):
        prepare_files(files, train="1.csv", dev="dev.csv")
    with pytest.raises(UserError, match=r"the key tasks\.own\.class_names"):
        prepare_files({"dev.csv": classed(0, 1)}, train="1.csv", dev="dev.csv")


def test_among_classes_a_swapped_pair_is_another_pair(prepare_files):
    dev = ["premise,hypothesis,label", "A pet 0 rests.,A red cat sits.,tan", "a tan cat sits.,A pet 1 rests.,tan"]
    dev.append("A new cat sits.,A pet rests.,red")
    task = prepare_files({"train.csv": classed("red", "tan"), "dev.csv": dev}, train="train.csv", dev="dev.csv")
    assert [sentence.text for sentence in task.dev.a] == ["A pet 0 rests.", "A new cat sits."]


def test_files_must_agree_on_which_sentence_is_first(prepare_files):
    headers = {"train.csv": "claim,evidence,label", "dev.csv": "Evidence,Claim,label"}
    files = {name: classed("red", "tan", header=header) for name, header in headers.items()}
    with pytest.raises(UserError, match=r"dev\.csv: its first sentence is 'Evidence', which is the second in"):
        prepare_files(files, train="train.csv", dev="dev.csv")
    assert prepare_files(files, train="train.csv", dev="dev.csv", a_column="claim").dev.a[0].text == "A pet 0 rests."


def test_an_id_in_two_training_files_is_one_group_only_for_one_question(prepare_files, caplog):
    files = {"1.csv": asked("tea", "rice"), "2.csv": asked("jam", "RICE"), "3.csv": asked("jam")}
    task = prepare_files(files, train="?.csv", group_column="id")
    assert task.target == Target("ranking")
    assert task.train.groups[::2] == ["1", "2", "1 (file 2)", "2", "1 (file 2)"]
    assert "2.csv: 1 of its groups, such as '1', have the id of another question" in caplog.messages[0]


def test_groups_that_training_shares_are_told_by_their_questions(prepare_files):
    files = {"train.csv": asked("tea", "rice"), "dev.csv": asked("jam", "oil"), "test.csv": asked("rice", "salt")}
    task = prepare_files(files, train="train.csv", dev="dev.csv", test="test.csv", group_column="id")
    assert task.source == "own/train.csv; 1 of 2 test groups also occur in training"


def test_a_dev_group_whose_question_training_has_is_left_out_whole(prepare_files):
    dev = [*asked("jam", "RICE"), "2,What is RICE?,A new answer.,0"]
    files = {"train.csv": asked("tea", "rice"), "dev.csv": dev}
    assert prepare_files(files, train="train.csv", dev="dev.csv", group_column="id").dev.groups == ["1", "1"]


def test_no_group_spans_two_tracks(prepare_files):
    files = {"train.csv": asked("tea"), "test.csv": asked("jam")}
    task = prepare_files(files, train="train.csv", test={"x": "test.csv", "y": "test.csv"}, group_column="id")
    assert task.test.groups == ["1", "1", "1 (file 2)", "1 (file 2)"]


def test_right_and_wrong_answers_may_be_in_different_training_files(prepare_files):
    header, right, wrong = asked("tea")
    task = prepare_files({"1.csv": [header, right], "2.csv": [header, wrong]}, train="?.csv", group_column="id")
    assert (task.train.groups, task.train.gold.tolist()) == (["1", "1"], [1, 0])
