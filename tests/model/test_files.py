import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpsim.model import files
from mpsim.model.files import replacing

# Dies, as if killed, before the given line of all those that run in files.py. It needs no other part of mpsim.
KILLED_WRITER = """
import itertools, os, pathlib, runpy, sys
source, path, last, swaps = sys.argv[1:]
replacing, lines = runpy.run_path(source)["replacing"], itertools.count()
if swaps == "False":
    replacing.__wrapped__.__globals__["_exchange"] = lambda first, second: False

def trace(frame, event, argument):
    if frame.f_code.co_filename == source:
        return os._exit(9) if event == "line" and next(lines) == int(last) else trace

sys.settrace(trace)
with replacing(pathlib.Path(path)) as new:
    new.mkdir()
    for name in "ab":
        (new / name).write_text("new")
"""


def write(path, text):
    with replacing(path) as new:
        new.mkdir()
        for name in "ab":
            (new / name).write_text(text)


def texts(path):
    return [file.read_text() for file in path.iterdir()]


@pytest.mark.slow
@pytest.mark.parametrize("swaps", [True, False])
def test_a_kill_at_any_line_leaves_the_old_folder_or_the_new_and_the_next_writer_clears_up(tmp_path, swaps):
    path, found = tmp_path / "model [1]", set()
    for line in itertools.count():
        write(path, "old")
        arguments = [files.__file__, path, str(line), str(swaps)]
        status = subprocess.run([sys.executable, "-IS", "-c", KILLED_WRITER, *arguments]).returncode
        assert status in (0, 9)
        assert path.exists() or not swaps
        with pytest.raises(InterruptedError), replacing(path):
            raise InterruptedError
        assert list(tmp_path.iterdir()) == [path]
        found.add(tuple(texts(path)))
        if not status:
            break
    assert found == {("old", "old"), ("new", "new")}


def test_a_writer_leaves_a_living_one_alone(tmp_path):
    with replacing(tmp_path / "file") as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "file") as quick:
            quick.write_text("quick")
    assert texts(tmp_path) == ["slow"]


def test_writers_of_one_path_all_succeed(tmp_path):
    write(path := tmp_path / "folder", "first")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [path] * 200, map(str, range(200))))
    assert len(set(texts(path))) == 1
    assert list(tmp_path.iterdir()) == [path]
