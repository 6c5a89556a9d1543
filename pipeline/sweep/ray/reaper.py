"""Cleans up after a killed driver. Left alone, Ray's agents outlive it by over a minute, and its runs stay RUNNING.

It runs as a script, so it imports nothing of mpsim.
"""

import os
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def watching(processes: Collection[psutil.Process] = (), then: Sequence[str] = ()) -> Iterator[None]:
    """Should this process die inside the block, a script kills `processes`, and `then` runs that command.

    The script notices by the closing of a pipe.
    """
    command = [sys.executable, "-P", __file__, ",".join(str(process.pid) for process in processes), *then]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as script:
        try:
            yield
        finally:
            script.kill()


def kill(processes: Collection[psutil.Process]) -> None:
    """psutil spares a process that has merely inherited the number of one of these."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    watched = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[1].split(",")]
    sys.stdin.read()
    kill(watched)
    if then := sys.argv[2:]:
        os.execv(then[0], then)
