"""sweeps/slurm.sh, with stubs for SLURM, Ray and mpsim. scripts/slurm_check.sh runs it with the real ones."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "sweeps" / "slurm.sh"
STUBS = {
    "scontrol": 'if [ $1 = show ]; then echo $3 | tr , "\\n"; else echo "$*" >> scontrol.log; fi',
    "srun": 'while [ "$1" != bash ]; do case $1 in --nodelist=*) export NODE=${1#*=};; esac; shift; done; '
    'mkdir $NODE && RAY_TMPDIR=$PWD/$NODE/tmp exec "$@"',
    "ray": 'case $1 in start) [ "$BROKEN" ] && exit 1; env > $NODE/env; echo "$*" > $NODE/call; '
    "while kill -0 $PPID; do sleep; done;; "
    "status) [ -s 127.0.0.1/call ] && echo 0.0/4.0 CPU;; *) exit 2;; esac",
    "mpsim": 'for node in $(echo $SLURM_JOB_NODELIST | tr , " "); do until [ -s $node/call ]; do sleep; done; done; '
    'echo "$RAY_ADDRESS $*" > mpsim.log; eval "$SWEEP"',
    "sleep": "exec /bin/sleep 0.01",
}


@pytest.fixture
def job(tmp_path):
    """Run the script as job 7. Its nodes are named by loopback addresses, and each gets a folder of that name."""
    (stubs := tmp_path / "bin").mkdir()
    for name, text in STUBS.items():
        (stubs / name).write_text(f"#!/bin/sh\n{text}\n")
        (stubs / name).chmod(0o755)

    def job(**variables):
        given = {"PATH": f"{stubs}{os.pathsep}{os.environ['PATH']}", "HOME": "/home/user", "SWEEP": ""}
        given |= {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "4"}
        given |= {"SLURM_JOB_NODELIST": "127.0.0.1", "SLURMD_NODENAME": "127.0.0.1"}
        with (tmp_path / "job.log").open("w") as log:
            command = ["bash", SCRIPT, "my study.yaml", "--seeds", "1"]
            return subprocess.call(command, cwd=tmp_path, env=given | variables, stdout=log, stderr=log, timeout=120)

    return job


def environment(node):
    return dict(line.split("=", 1) for line in (node / "env").read_text().splitlines())


@pytest.mark.parametrize(
    ("variables", "megabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "64000"}, 64000),
        ({"SLURM_MEM_PER_CPU": "500"}, 2000),
        ({"SLURM_MEM_PER_GPU": "3000", "SLURM_GPUS_ON_NODE": "2"}, 6000),
        ({"SLURM_MEM_PER_NODE": "0"}, None),
        ({}, None),
    ],
)
def test_ray_gets_most_of_the_memory_of_the_job_and_no_more(job, tmp_path, variables, megabytes):
    assert job(**variables) == 0
    options = dict(word.split("=") for word in (tmp_path / "127.0.0.1/call").read_text().split() if "=" in word)
    assert (options["--num-cpus"], options["--num-gpus"]) == ("4", variables.get("SLURM_GPUS_ON_NODE", "0"))
    if megabytes:
        assert 0.75 < (int(options["--memory"]) + int(options["--object-store-memory"])) / (megabytes * 2**20) < 0.9
    else:
        assert "--memory" not in options
    assert ("is little for 4 cores" in (tmp_path / "job.log").read_text()) == (megabytes in (2000, 6000))


def test_each_node_starts_ray_in_a_private_home_and_joins_the_head(job, tmp_path):
    assert job(SLURM_JOB_NODELIST="127.0.0.2,127.0.0.1") == 0
    head, other = tmp_path / "127.0.0.1", tmp_path / "127.0.0.2"
    assert "--head --node-ip-address=127.0.0.1 --port=20007" in (head / "call").read_text()
    assert (other / "call").read_text().endswith(" --address=127.0.0.1:20007\n")
    assert (tmp_path / "mpsim.log").read_text() == "127.0.0.1:20007 sweep my study.yaml --seeds 1\n"
    for variables in map(environment, (head, other)):
        assert json.loads(Path(variables["HOME"], "ray_bootstrap_config.yaml").read_text()) == {}
        assert (variables["XDG_CACHE_HOME"], variables["TRITON_HOME"]) == ("/home/user/.cache", "/home/user")
        assert (variables["RAY_AUTH_MODE"], variables["RAY_USAGE_STATS_REPORT_URL"]) == ("token", "none")
        assert variables["RAY_AUTH_TOKEN"] == environment(head)["RAY_AUTH_TOKEN"]
        assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in variables  # at 0, Ray lets no node join


def test_a_lone_node_stays_on_loopback(job, tmp_path):
    assert job() == 0
    assert environment(tmp_path / "127.0.0.1")["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"


@pytest.mark.parametrize(
    ("sweep", "status", "requeued"),
    [
        ("trap 'exit 143' TERM; kill -USR1 $PPID; while sleep; do :; done", 0, True),
        ("trap 'exit 0' TERM; kill -USR1 $PPID; while sleep; do :; done", 0, False),
        ("exit 1", 1, False),
    ],
    ids=["stopped at the time limit", "done at the time limit", "failed"],
)
def test_only_a_sweep_that_the_time_limit_stops_is_requeued(job, tmp_path, sweep, status, requeued):
    assert job(SWEEP=sweep) == status
    assert [log.read_text() for log in tmp_path.glob("scontrol.log")] == ["requeue 7\n"] * requeued


def test_a_head_that_fails_ends_the_job(job, tmp_path):
    assert job(BROKEN="1") == 1
    assert "Ray's head did not start" in (tmp_path / "job.log").read_text()
    assert not (tmp_path / "mpsim.log").exists()
