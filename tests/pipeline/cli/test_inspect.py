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
