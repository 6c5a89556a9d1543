"""The SLURM job that this process runs in, and whether SLURM has ended another."""

import os
import re
import subprocess

_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
_ANSWER_SECONDS = 30


def current_job() -> str:
    """`CLUSTER:USER:JOB:RESTARTS`, which names one run of a job. Empty outside SLURM."""
    # The shell of `salloc` has a job's id but no node's name, and outlives the job.
    node, cluster, job = map(os.environ.get, ("SLURMD_NODENAME", "SLURM_CLUSTER_NAME", "SLURM_JOB_ID"))
    restarts = os.environ.get("SLURM_RESTART_COUNT") or 0
    return f"{cluster}:{os.getuid()}:{job}:{restarts}" if node and cluster and job else ""


def has_ended(run: str) -> bool:
    """Whether a run that `current_job` named is over or requeued. False also where SLURM can't tell."""
    if not run:
        return False
    cluster, user, job, restarts = run.rsplit(":", 3)
    # SLURM may hide other users' jobs, and two clusters may share a disk.
    if int(user) != os.getuid() or not re.search(rf"(?m)^ClusterName *= {re.escape(cluster)}$", _show("config")):
        return False
    answer = _show("job", job)  # an array's id lists all its jobs
    if found := re.search(rf"(?m)^JobId={job} .* JobState=(\w+) .* Restarts=(\d+)", answer):
        return found[1] in _ENDED or int(found[2]) > int(restarts)
    return "Invalid job id" in answer  # SLURM forgets a job some minutes after its end


def _show(*what: str) -> str:
    command = ["scontrol", "--all", "--oneliner", "show", *what]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout + done.stderr
