import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpsim.model import files
from mpsim.model.files import replacing

# The nth writer dies, as if killed, before the nth line that it runs in files.py. It needs no other part of mpsim.
KILLED_WRITERS = """
import itertools, os, pathlib, runpy, sys
source, swaps, *paths = sys.argv[1:]
replacing, lines = runpy.run_path(source)["replacing"], itertools.count()
if swaps == "False":
    replacing.__wrapped__.__globals__["_exchange"] = lambda first, second: False

def trace(frame, event, argument):
    if frame.f_code.co_filename == source:
        return os._exit(9) if event == "line" and next(lines) == last else trace

for last, path in enumerate(paths):
    if not os.fork():
        sys.settrace(trace)
        with replacing(pathlib.Path(path)) as new:
            new.mkdir()
            for name in "ab":
                (new / name).write_text("new")
        os._exit(0)
    if not os.wait()[1]:
        sys.exit()
sys.exit("no writer got to the end")
"""


def write(path, text):
    with replacing(path) as new:
        new.mkdir()
        for name in "ab":
            (new / name).write_text(text)


def texts(path):
    return [file.read_text() for file in path.iterdir()]


@pytest.mark.parametrize("swaps", [True, False])
def test_a_kill_at_any_line_leaves_the_old_folder_or_the_new_and_the_next_writer_clears_up(tmp_path, swaps):
    paths = [tmp_path / str(line) / "model [1]" for line in range(50)]
    for path in paths:
        write(path, "old")
    subprocess.run([sys.executable, "-IS", "-c", KILLED_WRITERS, files.__file__, str(swaps), *paths], check=True)
    for path in paths:
        assert path.exists() or not swaps
        with pytest.raises(InterruptedError), replacing(path):
            raise InterruptedError
        assert list(path.parent.iterdir()) == [path]
    assert {tuple(texts(path)) for path in paths} == {("old", "old"), ("new", "new")}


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
