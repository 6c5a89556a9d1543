import json
import subprocess

import pyarrow
import pyarrow.parquet

CONTENT = "Rated pairs\nb;a;score\nA cat sits.;A café opens.;0,5\nA dog runs.;A dog is running.;4,8\n"


def test_inspect_says_how_a_file_is_read(mpsim, tmp_path):
    (tmp_path / "pairs.csv").write_text(CONTENT, encoding="utf-8")
    done = mpsim("inspect", tmp_path / "pairs.csv")
    assert all(fact in done.stdout for fact in ("semicolon", "column 2 ('a')", "graded from 0 to 5"))
    assert "line 1 skipped as a title" in done.stderr


def test_flags_reach_the_reader(mpsim):
    done = mpsim("inspect", "-", "--jsonl", "--a-column", "1", input=CONTENT)
    assert json.loads(done.stdout.splitlines()[0]) == {"a": "A cat sits.", "b": "A café opens.", "label": 0.5}


def test_a_bad_flag_is_refused(mpsim):
    assert "unknown encoding 'utf-9'" in mpsim("inspect", "-", "--encoding", "utf-9", input="", fails=True).stderr


def test_a_binary_format_can_come_through_a_pipe(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"a": ["x y"], "b": ["z w"]}), tmp_path / "pairs.parquet")
    output = subprocess.check_output(
        ["mpsim", "inspect", "-", "--jsonl"], input=(tmp_path / "pairs.parquet").read_bytes()
    )
    assert json.loads(output) == {"a": "x y", "b": "z w", "label": None}


def test_classes_are_shown_by_name(mpsim):
    content, flags = "a,b,label\nA cat.,A pet.,1\nA dog.,A car.,0\n", ("--class-names", "other,broader")
    assert "2 classes: other 50.0%, broader 50.0%" in mpsim("inspect", "-", *flags, input=content).stdout
    lines = mpsim("inspect", "-", "--jsonl", *flags, input=content).stdout.splitlines()
    assert json.loads(lines[0]) == {"a": "A cat.", "b": "A pet.", "label": "broader"}


def test_a_ranking_is_shown_with_its_groups(mpsim):
    content = "id,question,answer,label\n7,Who is it?,It is me.,1\n7,Who is it?,It rains.,0\n"
    assert "ranking, 50.0% right answers" in mpsim("inspect", "-", "--group-column", "id", input=content).stdout
    assert "none: every group has just one pair" in mpsim("inspect", "-", "--group-column", "3", input=content).stdout
    lines = mpsim("inspect", "-", "--jsonl", "--group-column", "id", input=content).stdout.splitlines()
    assert json.loads(lines[0]) == {"a": "Who is it?", "b": "It is me.", "label": 1, "group": "7"}


def test_an_output_that_lacks_a_letter_gets_a_question_mark(mpsim, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "'A caf? opens.'" in mpsim("inspect", "-", input=CONTENT).stdout
