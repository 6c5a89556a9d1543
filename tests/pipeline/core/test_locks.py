"""Locks on a file system without flock. Holders are real processes; SLURM is a stub of `scontrol`."""

import errno
import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mpsim.pipeline.core import locks
from mpsim.pipeline.core.locks import file_lock, is_locked

HOLDER = """
import errno, fcntl, pathlib, socket, sys
from mpsim.pipeline.core import locks

def flock(*_):
    raise OSError(errno.ENOSYS, "no flock")

fcntl.flock, socket.gethostname, locks._HEARTBEAT_SECONDS = flock, lambda: sys.argv[2], 0.01
with locks.file_lock(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""
JOB = {"SLURMD_NODENAME": "node1", "SLURM_CLUSTER_NAME": "lab", "SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": "1"}


def job(state, restarts=1, number=7):
    return f"JobId={number} JobName=mpsim JobState={state} Reason=None Requeue=1 Restarts={restarts} BatchFlag=1"


@pytest.fixture
def lock(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "no flock")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "_HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(socket, "gethostname", lambda: "here")
    for name in JOB:
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "driver.lock"


@pytest.fixture
def hold(lock):
    started = []

    def hold(host, variables=()):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | dict(variables)}
        started.append(holder := subprocess.Popen([sys.executable, "-c", HOLDER, lock, host], **options))
        assert holder.stdout.readline() == b"held\n"
        return holder

    yield hold
    for holder in started:
        with holder:
            holder.kill()


@pytest.fixture
def slurm_says(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def says(answer, cluster="lab"):
        script = f"case $4 in config) echo 'ClusterName    = {cluster}';; job) echo '{answer}';; esac"
        (tmp_path / "scontrol").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "scontrol").chmod(0o755)

    return says


def can_take(lock):
    locked = is_locked(lock)
    try:
        with file_lock(lock, timeout=0):
            assert not locked
            return True
    except TimeoutError:
        assert locked
        return False


def kill(holder):
    holder.kill()
    holder.wait()


def test_a_holder_on_this_host_keeps_its_lock_until_it_dies(lock, hold):
    holder = hold("here")
    assert not can_take(lock)
    holder.send_signal(signal.SIGSTOP)
    assert not can_take(lock)
    kill(holder)
    assert can_take(lock)
    assert [path.name for path in lock.parent.iterdir()] in ([], [lock.name])


def test_a_holder_on_another_host_is_left_to_the_user(lock, hold, capsys):
    kill(holder := hold("there"))
    assert not can_take(lock)
    (warning,) = capsys.readouterr().err.splitlines()
    assert f"process {holder.pid} on there" in warning
    subprocess.run(warning.partition("clear the lock: ")[2], shell=True, check=True)
    assert can_take(lock)


def test_a_silent_holder_keeps_its_lock_until_slurm_has_ended_its_run(lock, hold, slurm_says, monkeypatch):
    kill(hold("node1", JOB))
    unreachable, forgotten = "Unable to contact slurm controller", "slurm_load_jobs error: Invalid job id specified"
    for answer in [job("RUNNING"), job("SUSPENDED"), job("COMPLETING"), job("FAILED", number=8), unreachable]:
        slurm_says(answer)
        assert not can_take(lock), answer
    slurm_says(forgotten, cluster="lab2")
    assert not can_take(lock)
    for answer in [job("TIMEOUT"), job("NODE_FAIL"), forgotten, job("RUNNING", restarts=2)]:
        slurm_says(answer)
        assert not is_locked(lock), answer
    with monkeypatch.context() as another_user:
        another_user.setattr(os, "getuid", lambda uid=os.getuid(): uid + 1)  # noqa: B008
        assert is_locked(lock)
    assert can_take(lock)


def test_a_holder_that_outlives_its_job_keeps_its_lock(lock, hold, slurm_says, monkeypatch):
    monkeypatch.setattr(locks, "_SILENT_BEATS", 10_000)  # however busy the machine, a beat comes first
    hold("node1", JOB)
    slurm_says(job("NODE_FAIL"))
    assert not can_take(lock)


def test_many_who_find_a_dead_holder_take_turns(lock, hold):
    kill(hold("here"))
    inside, together = [], threading.Barrier(6)

    def take(number):
        together.wait()
        with file_lock(lock):
            inside.append(number)
            time.sleep(0.02)
            return inside.pop() == number and not inside

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(take, range(6)))


@pytest.mark.parametrize("ask", [is_locked, file_lock])
def test_a_holder_may_release_while_its_folder_is_being_listed(lock, hold, monkeypatch, ask):
    holder, scandir = hold("here"), os.scandir

    def release_first(folder):
        holder.stdin.close()
        holder.wait()
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", release_first)
    if ask is file_lock:
        with file_lock(lock, timeout=60):
            assert is_locked(lock)
    assert not is_locked(lock)


def test_with_flock_there_is_no_folder(tmp_path):
    with file_lock(lock := tmp_path / "driver.lock"):
        assert not can_take(lock)
        assert list(tmp_path.iterdir()) == [lock]
    assert can_take(lock)
