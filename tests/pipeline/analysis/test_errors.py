import json
import re
from dataclasses import replace

import numpy as np
import pytest

from mpsim.pipeline.analysis.paired import load_paired
from mpsim.pipeline.analysis.slicing import bands, categories, slice_pairs
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.task import save_splits
from mpsim.pipeline.data.task_column import task_column
from mpsim.pipeline.upgrade.workspaces import open_workspace
from mpsim.pipeline.workspace.params import load_params

HEADER = ["sentence1", "sentence2", "label", "topic"]
TOPICS = ["law", "sport", "food"]


def graded(name, count=120):
    """Each pair's number is in its text. Lengths, topics and labels go by it, and don't depend on each other."""
    return [
        [f"{name} {n} " + "very " * (n % 2 * 3) + "odd", f"{name} zebra" if n < 40 else name, n % 5, TOPICS[n % 3]]
        for n in range(count)
    ]


def numbers(pairs):
    return np.array([int(sentence.words[1]) for sentence in pairs.a])


def table(text):
    """The cells of each slice's row, by its name."""
    lines = text.split("\n\n")[1].splitlines()
    start = re.search(r"\w+  +\S", lines[0]).end() - 1  # of the sizes
    return {re.split(r"  +", line[:start].strip())[-1]: re.split(r"  +", line[start:].strip()) for line in lines[1:]}


@pytest.fixture
def planted(desk):
    """The baseline errs by 0.5. The variant errs less on law and more on food, and most of all on pair 5."""
    desk.write("train.csv", [HEADER, *graded("train")])
    desk.write("test.csv", [HEADER, *graded("test")])
    desk.prepare()

    def idea(pairs):
        return pairs.gold - np.array([0.2, 0.5, 0.9])[numbers(pairs) % 3] - 0.4 * (numbers(pairs) == 5)

    full = [desk.record(lambda pairs: pairs.gold + 0.5, seed) for seed in (1, 2, 3, 4)]
    desk.study(full=full, idea=[desk.record(idea, seed, idea=True) for seed in (2, 3, 4, 5)])
    return desk


def test_a_planted_win_and_loss_are_found_and_nothing_is_written(planted):
    open_workspace()  # which stamps it
    files = sorted(planted.root.rglob("*"))
    text = planted.errors("study", "--column", "topic", "--examples", "1")
    rows = table(text)
    assert "idea against full, on the test pairs of mine, over 3 seeds" in text
    assert rows["law"] == ["40", "0.500", "0.200", "-0.300", "-0.300 to -0.300", "better"]
    assert rows["sport"][:4] == ["40", "0.500", "0.500", "+0.000"]
    assert rows["food"][:4] + rows["food"][-1:] == ["40", "0.500", "0.910", "+0.410", "worse"]
    assert rows["All"][:4] + rows["All"][-1:] == ["120", "0.500", "0.537", "+0.037", "not distinguishable"]
    assert text.endswith("label 0; full: 0.50; idea: -1.30\n    test 5 very very very odd\n    test zebra\n")
    assert "neither side relies on word vectors" in text
    assert sorted(planted.root.rglob("*")) == files


def test_another_baseline_and_the_dev_pairs_can_be_chosen(planted):
    text = planted.errors("study", "--baseline", "idea", "--split", "dev", "--examples", "0")
    assert "full against idea, on the dev pairs" in text
    assert table(text)["All"][0] == str(len(planted.task.dev))
    assert table(text)["All"][-1] == "too few pairs"
    assert "Largest" not in text


def test_what_a_part_lacks_comes_from_the_whole_study_of_a_clone(planted):
    def off(by):
        return [planted.record(lambda pairs: pairs.gold + by, by=by)]

    planted.study("shipped", "clone", full=off(0.1), one=off(0.2), two=off(0.3))
    planted.study("shipped", keys={"part": True}, full=off(0.6), one=off(0.7))
    assert table(planted.errors("shipped", "--variant", "one"))["All"][1:3] == ["0.600", "0.700"]
    assert table(planted.errors("shipped", "--variant", "two"))["All"][1:3] == ["0.100", "0.300"]


def test_lengths_overlaps_and_unknown_words_are_counted(planted):
    planted.embed("glove", ["test", "odd"])
    planted.embed("paragram", ["very"])
    tables = {"full": ["glove", "paragram"], "idea": []}
    planted.study(**{name: [planted.record(lambda pairs: pairs.gold, tables=each)] for name, each in tables.items()})

    def slicings():
        return {each.title: each for each in slice_pairs(planted.workspace, load_paired(planted.workspace, "study"))}

    found = {title: {name: list(rows) for name, rows in each.slices} for title, each in slicings().items()}
    assert found["Unknown words"] == {"0": [*range(40, 120)], "1": [*range(40)]}
    assert found["Length"]["4"] == [*range(40, 120, 2)]
    assert found["Word overlap"]["0.33"] == [*range(40, 120, 2)]
    planted.embed("glove", ["test", "odd", "zebra"])
    assert slicings()["Unknown words"][1:] == (
        [],
        "the glove vectors, or the task's words, have changed since the trials ran",
    )


def test_accuracy_takes_each_trials_own_threshold_and_one_seed_gets_no_verdict(desk):
    for split in ("train", "test"):
        desk.write(f"{split}.csv", [HEADER, *([a, b, int(label < 2), topic] for a, b, label, topic in graded(split))])
    desk.prepare()
    full, idea = (desk.record(lambda pairs: 0.6 + 0.2 * pairs.gold, threshold=at, at=at) for at in (0.5, 0.7))
    desk.study(full=[full], idea=[idea])
    rows = table(desk.errors("study"))
    assert rows["no"] == ["72", "0.0", "100.0", "+100.0", rows["no"][4], "too few seeds"]
    assert rows["yes"][:4] == ["48", "100.0", "100.0", "+0.0"]


def test_classes_are_sliced_and_shown_by_name(desk):
    for split in ("train", "test"):
        desk.write(f"{split}.csv", [HEADER[:3], *([a, b, topic] for a, b, _, topic in graded(split))])
    desk.prepare()
    perfect = desk.record(lambda pairs: np.eye(3)[pairs.gold.astype(int)])
    desk.study(full=[perfect], idea=[desk.record(lambda pairs: [[0.2, 0.7, 0.1]] * len(pairs), idea=True)])
    text = desk.errors("study", "--examples", "1")
    assert [table(text)[name][2] for name in ("food", "law", "sport")] == ["0.0", "100.0", "0.0"]
    assert "label sport; full: right with 1 of 1 seed; idea: right with 0 of 1 seed, or else law" in text


def test_a_ranking_is_judged_by_group(desk):
    for split in ("train", "test"):
        rows = [
            [f"{split} {group} why", f"answer {rank} to {split} {group}", int(rank == 0), TOPICS[group % 2], group]
            for group in range(60)
            for rank in range(4)
        ]
        desk.write(f"{split}.csv", [[*HEADER, "qid"], *rows])
    desk.prepare(group_column="qid")
    full = [desk.record(lambda pairs: pairs.gold, seed) for seed in (1, 2, 3)]
    last_on_sport = [desk.record(lambda one: one.gold * (-1) ** numbers(one), seed, idea=True) for seed in (1, 2, 3)]
    desk.study(full=full, idea=last_on_sport)
    text = desk.errors("study", "--column", "topic")
    assert table(text)["sport"][:4] + table(text)["sport"][-1:] == ["30", "1.000", "0.250", "-0.750", "worse"]
    assert table(text)["law"][-1] == "not distinguishable"
    assert "1 right of 4 answers; full: AP 1.00; idea: AP 0.25\n    test 1 why\n    answer 0 to test 1" in text


def test_a_column_lines_up_despite_skipped_rows_several_files_and_held_out_pairs(desk, caplog):
    def with_ids(name):
        rows = [[a, b, "" if n % 7 == 0 else label, f"{name}{n}"] for n, (a, b, label, _) in enumerate(graded(name))]
        return [HEADER, *rows[:50], [], HEADER, *rows[50:]]

    for name in ("old", "new", "news"):
        desk.write(f"{name}.csv", with_ids(name))
    desk.write("chat.csv", [row[:3] for row in with_ids("chat")])
    task = desk.prepare(train=["old.csv", "new.csv"], test={"news": "news.csv", "chat": "chat.csv"}, holdout=0.6)
    desk.write("new.csv", [HEADER, *with_ids("new")[:0:-1]])  # sorted since, in a spreadsheet
    caplog.clear()

    def column(split, name="topic"):
        return task_column(task, split, load_params(desk.workspace.params).tasks["mine"], desk.root, name)

    assert column("dev") == ["".join(sentence.words[:2]) for sentence in task.dev.a]
    assert {cell[:3] for cell in column("dev")} == {"old", "new"}
    assert not caplog.text
    assert column("test") == [f"news{n}" for n in range(120) if n % 7] + [""] * task.tracks["chat"]
    assert "chat.csv: has no column 'topic'" in caplog.text
    with pytest.raises(UserError, match=r"has no column 'topik'\. Did you mean 'topic'"):
        column("test", "topik")
    desk.write("news.csv", with_ids("news")[:-2])
    with pytest.raises(UserError, match="the test pair 'news 118 odd' and 'news' is gone"):
        column("test")


def test_a_dev_file_that_went_unused_gives_no_cells(desk):
    desk.write("train.csv", [HEADER, *graded("train")])
    desk.write("dev.csv", [HEADER, *graded("train", 10)])
    task = desk.prepare(dev="dev.csv", test=None)
    cells = task_column(task, "dev", load_params(desk.workspace.params).tasks["mine"], desk.root, "topic")
    assert cells == [TOPICS[n % 3] for n in numbers(task.dev)]


def test_a_column_may_hold_numbers_or_lie_in_an_object_and_text_stays_text(desk):
    items = [
        {"a": f"{a} \x1b[2J\n\u202e", "b": b, "label": label, "meta": {"by": f"\x1b]0;{topic}\x07"}, "price": f"{n},5"}
        for n, (a, b, label, topic) in enumerate(graded("pair"))
    ]
    items[0]["price"] = None
    (desk.root / "pairs.jsonl").write_text("\n".join(map(json.dumps, items)))
    desk.prepare(train="pairs.jsonl", test="pairs.jsonl")
    desk.study(full=[desk.record(lambda pairs: pairs.gold)], idea=[desk.record(lambda pairs: pairs.gold + 1, by=1)])
    text = desk.errors("study", "--column", "price", "--column", "meta.by")
    sizes = {name: cells[0] for name, cells in table(text).items()}
    expected = {"1.5 to 40.5": "40", "41.5 to 79.5": "39", "80.5 to 119.5": "40", "(no value)": "1", "]0;law": "40"}
    assert expected.items() <= sizes.items()
    assert "odd  [2J" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_equal_numbers_share_a_band_and_rare_values_share_a_slice():
    skewed = np.array([0.0] * 5 + [1.0] * 95)
    assert [(name, len(rows)) for name, rows in bands(skewed)] == [("0", 5), ("1", 95)]
    names = ["big"] * 50 + ["small"] * 29 + [f"id{n}" for n in range(1000)]
    assert [(name, len(rows)) for name, rows in categories(names)] == [("big", 50), ("(1,001 other values)", 1029)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["studi"], "Did you mean 'study'"),
        (["study", "--task", "min"], "has no task 'min'. Did you mean 'mine'"),
        (["study"], r"has several variants. Name one with --variant: a, a\+b, late"),
        (["study", "--variant", "full"], "'full' is the baseline"),
        (["study", "--variant", "late"], "have no finished trials with the same seed"),
        (["study", "--variant", "a", "--split", "dev"], "scored no dev pairs"),
        (["study", "--variant", "a"], "The test pairs of task 'mine' have changed"),
        (["grid"], "is a grid, and has no baseline"),
    ],
)
def test_what_cannot_be_compared_is_refused(desk, arguments, message):
    for split in ("train", "test"):
        desk.write(f"{split}.csv", [HEADER, *graded(split, 5)])
    task = desk.prepare(holdout=0)
    first, late = (desk.record(lambda pairs: pairs.gold, seed) for seed in (1, 2))
    desk.study(**{"a": [first], "full": [first], "a+b": [first], "late": [late]})
    desk.study("grid", keys={"kind": "grid"}, grid=[first])
    assert desk.errors("study", "--variant", "a+b").endswith("Every prediction is identical to the baseline.\n")
    save_splits(replace(task, test=task.test.take([1, 0, 2, 3, 4])), desk.workspace.prepared / "mine")
    with pytest.raises(UserError, match=message):
        desk.errors(*arguments)
