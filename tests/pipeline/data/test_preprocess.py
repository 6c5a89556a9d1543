import pytest

from mpsim.model.target import Target
from mpsim.pipeline.data.preprocess import prepare_task
from mpsim.pipeline.data.settings import TaskSettings
from mpsim.pipeline.errors import UserError

TRAIN = [(f"The cat {n} sleeps.", f"A dog {n} barks.", n % 11) for n in range(44)]


@pytest.fixture
def prepare(tmp_path):
    def write_and_prepare(train=TRAIN, test=None, header="sentence1,sentence2,score", **settings):
        files = {split: rows for split, rows in {"train": train, "test": test}.items() if rows}
        for split, rows in files.items():
            (tmp_path / f"{split}.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        names = {split: f"{split}.csv" for split in files}
        return prepare_task("pets", TaskSettings(folder="own", **names | settings), tmp_path, None)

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


def test_test_labels_never_widen_the_range(prepare, capsys):
    test = [("One thing.", "Another thing.", 3), ("This thing.", "That thing.", 12)]
    assert prepare(test=test).target == Target("graded", 0, 10)
    assert "the label is 12" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"test\.csv, line 3: the label is 12"):
        prepare(test=test, range=(0, 10))
    with pytest.raises(UserError, match="labels are 0 or 1"):
        prepare(train=[(a, b, score % 2) for a, b, score in TRAIN], test=test)


def test_the_readers_options_apply_and_its_messages_name_their_keys(prepare):
    rows = [(a, b, "cat" if score else "dog") for a, b, score in TRAIN]
    assert prepare(rows, positive="cat").target.binary
    with pytest.raises(UserError, match=r"the key tasks\.pets\.positive"):
        prepare(rows)


def test_a_wrong_number_of_pairs_is_refused(prepare):
    with pytest.raises(UserError, match=r"44 pairs, but tasks\.pets\.pairs expects 45"):
        prepare(pairs={"train": 45})


def test_a_missing_file_names_its_key(prepare):
    with pytest.raises(UserError, match=r"dev\.csv is missing.*tasks\.pets\.dev"):
        prepare(dev="dev.csv")
