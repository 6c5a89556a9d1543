import csv
import io
import json
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from own_pairs import run, write_pairs

from mpsim.pipeline import UserError, load
from mpsim.pipeline.trained.model import CHUNK
from mpsim.pipeline.trained.score import score_pairs


def numbers(output):
    return [float(line) for line in output.splitlines()]


def test_a_file_two_sentences_and_python_agree(graded):
    expected = load(graded.model).score([row[:2] for row in graded.rows]).tolist()
    assert numbers(run("score", graded.model, graded.test).out) == pytest.approx(expected, abs=1e-4)
    assert numbers(run("score", graded.model, *graded.rows[7][:2]).out) == pytest.approx([expected[7]], abs=1e-3)


def test_every_row_gets_a_line_whether_it_has_a_label_or_not(graded, tmp_path):
    file = write_pairs(tmp_path / "some.csv", [("wak wal", "wam", 1), ("wan", "", ""), ("NA", "007", "")])
    assert len(numbers(run("score", graded.model, file).out)) == 3


@pytest.mark.parametrize(("flags", "header", "empty"), [((), 0, ""), (("--decide",), 0, ""), (("--csv",), 1, ",,")])
def test_a_row_without_a_pair_gets_an_empty_line(rare, tmp_path, flags, header, empty):
    (file := tmp_path / "gaps.csv").write_text("a,b\n\nwak wal,wam\n,\na,b\n\nwan,wao wap\n\n")
    lines = run("score", rare.model, file, *flags).out.splitlines()[header:]
    assert [line == empty for line in lines] == [True, False, True, True, True, False]


class Lines(io.StringIO):
    """Hands each flush's lines to another thread."""

    def __init__(self):
        super().__init__()
        self.flushed = queue.Queue()

    def flush(self):
        self.flushed.put(self.getvalue().splitlines())
        self.seek(0)
        self.truncate()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{}\t{}\n"),
        ("", '"{}"\t"{}"\n'),
        ("sentence1,sentence2\r\n", "{},{}\r\n"),
        ("sentence1,sentence2\n", '"{}\n ok",{}\n'),
        ("", '{{"a": "{}", "b": "{}"}}\n'),
    ],
)
def test_a_pipe_gets_each_answer_before_it_sends_the_next_pair(graded, monkeypatch, header, row):
    model, out = load(graded.model), Lines()
    reader, writer = os.pipe()
    with os.fdopen(reader) as stdin, ThreadPoolExecutor() as pool, os.fdopen(writer, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        scoring = pool.submit(score_pairs, model, Path("-"), out, decide=False, as_csv=False)
        pipe.write(header.encode())
        for a, b, _ in graded.rows[:3]:
            pipe.write(row.format(a, b).encode())
            expected = model.score([(f"{a}\n ok" if "ok" in row else a, b)])
            assert list(map(float, out.flushed.get(timeout=120))) == expected.tolist()
    scoring.result()


def test_what_a_pipe_holds_already_is_scored_at_once(graded, monkeypatch):
    reader, writer = os.pipe()
    os.write(writer, b"wak wal\twam wan\n" * 2000)
    os.close(writer)
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        score_pairs(load(graded.model), Path("-"), out := Lines(), decide=False, as_csv=False)
    assert len(out.flushed.get_nowait()) == 2000


def test_it_writes_before_it_has_read_everything(graded):
    out, written = io.StringIO(), []

    def pairs():
        yield from [("wak", "wal")] * CHUNK
        written.append(out.getvalue().count("\n"))
        yield "wak", "wam"

    score_pairs(load(graded.model), pairs(), out, decide=False, as_csv=True)
    assert written == [1 + CHUNK]
    assert out.getvalue().count("\n") == 1 + CHUNK + 1


@pytest.mark.slow
def test_standard_input_needs_no_heavy_library_and_a_closed_pipe_is_quiet(graded, tmp_path):
    """More scores than a pipe holds, of which one is read."""
    file = write_pairs(tmp_path / "many.csv", [graded.rows[0]] * 30_000)
    with file.open() as pairs, (tmp_path / "err").open("w") as err:
        environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        options = {"stdin": pairs, "stdout": subprocess.PIPE, "stderr": err, "env": environment}
        with subprocess.Popen(["mpsim", "score", graded.model], **options) as process:
            first = process.stdout.readline()
    assert float(first) == pytest.approx(load(graded.model).score([graded.rows[0][:2]])[0], abs=1e-3)
    lines = (tmp_path / "err").read_text().splitlines()
    assert [line for line in lines if not line.startswith("import time:")] == []
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "torch" in imported
    assert not imported & {"ray", "dvc", "mlflow", "optuna"}


def test_text_in_a_csv_stays_text(graded, tmp_path):
    file = write_pairs(tmp_path / "odd.csv", [("=SUM(A1:A9)", 'one, "two"', 1), ("@wak wal", "-1 wam", 2)])
    header, *rows = csv.reader(io.StringIO(run("score", graded.model, file, "--csv").out))
    assert header == ["a", "b", "score"]
    assert [row[:2] for row in rows] == [["'=SUM(A1:A9)", 'one, "two"'], ["'@wak wal", "'-1 wam"]]
    assert [float(row[2]) for row in rows] == numbers(run("score", graded.model, file).out)


def test_line_breaks_in_a_csv_become_spaces(graded):
    pairs = [("wak\nwal\r\nwam", "wak\rwal\u2028wam"), ("\n=wak", "wak\u200cwal\twam")]
    score_pairs(load(graded.model), pairs, out := io.StringIO(), decide=False, as_csv=True)
    rows = [line.split(",")[:2] for line in out.getvalue().splitlines()[1:]]
    assert rows == [["wak wal wam", "wak wal wam"], ["' =wak", "wak\u200cwal\twam"]]


def test_decisions_follow_the_threshold(rare):
    probabilities, threshold = numbers(run("score", rare.model, rare.test).out), load(rare.model).threshold
    decisions = run("score", rare.model, rare.test, "--decide").out.split()
    assert decisions == [str(int(probability > threshold)) for probability in probabilities]
    assert set(decisions) == {"0", "1"}


def test_arguments_that_make_no_sense_are_refused(graded):
    for arguments, message in [
        (["absent.csv"], "no such file"),
        (["one long sentence " * 40], "no such file"),
        (["a", "b", "c"], "two sentences in quotes"),
        ([graded.file, graded.test], "Name one file"),
        (["a", "b", "--decide"], "no yes or no"),
    ]:
        with pytest.raises(UserError, match=message):
            run("score", graded.model, *arguments)


@pytest.mark.parametrize("task", ["graded", "rare"])
@pytest.mark.slow
def test_evaluate_gives_the_metrics_that_training_reported(task, request):
    task = request.getfixturevalue(task)
    recorded = json.loads((task.model / "model.json").read_text())["history"]["metrics"]["test"]
    assert json.loads(run("evaluate", task.model, task.test, "--json").out) == pytest.approx(recorded, rel=1e-4)


def test_evaluate_notices_labels_of_another_kind(graded, rare):
    assert "mse means nothing" in run("evaluate", graded.model, rare.test).err
    with pytest.raises(UserError, match=r"test\.csv, line \d+"):
        run("evaluate", rare.model, graded.test)
