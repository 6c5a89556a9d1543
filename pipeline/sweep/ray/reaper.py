"""Ends a killed driver's Ray at once. Left alone, Ray's agents outlive it by over a minute.

It runs as a script, so it imports nothing of mpsim.
"""

import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def watching(processes: Collection[psutil.Process]) -> Iterator[None]:
    """Should this process die inside the block, a pipe closes, and the script at its other end kills `processes`."""
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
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
    watched = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[1:]]
    sys.stdin.read()
    kill(watched)
