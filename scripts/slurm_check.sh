#!/bin/bash
# Run sweeps/slurm.sh under a real SLURM, interrupt it in mid-sweep, and check that each trial is recorded once.
#   scripts/slurm_check.sh      (as root, with mpsim's environment active)
# It needs Debian's slurm-wlm, munge, iproute2 and strace, and none of their services. The job takes one of two nodes.
# Both are this host, each under its own name, in a network namespace that has only loopback. strace notes the job's
# connections, and makes every flock fail. All processes end with the check; the logs stay in /var/tmp.
set -euo pipefail
script=$(realpath "$0")
trials=16

fail() { echo "FAILED: $*. The logs are in $work." >&2; exit 1; }

await() {
    local deadline=$((SECONDS + 900))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 1
    done
}

start_slurm() {
    hostname control
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo  # SLURM resolves no name on a host whose only address is 127.0.0.1
    echo '127.0.0.1 localhost control node1 node2' > hosts
    printf '%s: files\n' passwd group hosts > nsswitch.conf
    mount --bind hosts /etc/hosts
    mount --bind nsswitch.conf /etc/nsswitch.conf
    export SLURM_CONF=$work/slurm.conf
    cat > "$SLURM_CONF" <<END
ClusterName=check
SlurmctldHost=control
SlurmUser=root
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool-%n
SlurmctldPidFile=$work/control.pid
SlurmdPidFile=$work/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
KillWait=5
MessageTimeout=60
SlurmdParameters=config_overrides
NodeName=node[1-2] Port=[6901-6902] CPUs=2 RealMemory=8000
PartitionName=check Nodes=ALL Default=YES
END
    mungekey --create --keyfile="$work/munge.key"
    munged --foreground --force --key-file="$work/munge.key" --socket="$work/munge.socket" \
        --pid-file="$work/munge.pid" --seed-file="$work/munge.seed" &> munge.log &
    await test -S munge.socket
    slurmctld -D &> control.log &
    for node in node1 node2; do
        unshare --uts --mount-proc --pid --kill-child "$script" --node $node &> $node.log &
        node_pid[$node]=$!
        disown
    done
    await all_idle
}

all_idle() { [[ $(sinfo --noheader --format='%D %t') == '2 idle' ]]; }

run_node() {
    hostname "$1"
    mount -t tmpfs tmpfs /tmp
    mount -t tmpfs tmpfs /dev/shm
    strace --follow-forks --seccomp-bpf --quiet=all --signal=none --output="$1.trace" \
        --trace=connect,flock --inject=flock:error=ENOSYS slurmd -D -N "$1"
}

# The study is MP-CNN on the bundled sample. Each trial waits for a file, so that the check decides how many end.
submit() {
    python -c 'import pathlib, mpsim.pipeline.workspace.scaffold as s; s.init_workspace(pathlib.Path("sample"), demo=True)'
    cd sample
    cat > gated.py <<END
import os
import time

from mpsim.systems import MPCNNSystem


class Gated(MPCNNSystem):
    def parts(self):
        while not os.path.exists("$work/open"):
            time.sleep(0.1)
        time.sleep(2)
        return super().parts()
END
    echo "{format: 1, variants: {gated: {system: gated.py}}, tasks: [sick], seeds: [$(seq -s, $trials)]}" > check.yaml
    job=$(sbatch --parsable --output="$work/job.log" --time=60 --nodes=1 --cpus-per-task=2 --gpus-per-node=0 \
        --mem-per-cpu=3000 "${script%/*/*}/sweeps/slurm.sh" check.yaml)
}

field() { scontrol --oneliner show job "$job" | grep -oP " $1=\K\S+"; }
is() { [[ $(field "$1") =~ ^($2)$ ]]; }
recorded() { { cat .mpsim/ended-v1.txt 2> /dev/null || true; } | wc -l; }

has_recorded() {
    is JobState 'PENDING|RUNNING|COMPLETING' || fail "the job is $(field JobState) too soon"
    (($(recorded) >= $1))
}

# Once two more trials are recorded and others are under way, do something that must get the job requeued.
interrupt() {
    local restarts
    restarts=$(field Restarts)
    touch "$work/open"
    await has_recorded $(($(recorded) + 2))
    rm "$work/open"
    sleep 10
    echo "$1 on $(field BatchHost), with $(recorded) of $trials trials recorded"
    "$1"
    await is Restarts $((restarts + 1))
    await is JobState 'PENDING|RUNNING'
    scontrol update JobId="$job" TimeLimit=60
}

time_limit() { scontrol update JobId="$job" TimeLimit=$((($(date +%s) - $(date +%s -d "$(field StartTime)")) / 60 + 3)); }
requeue() { scontrol requeue "$job"; }

lost_node() {
    lost=$(field BatchHost)
    kill -KILL "${node_pid[$lost]}"
    scontrol update NodeName="$lost" State=DOWN Reason=killed
}

verify() {
    touch "$work/open"
    await is JobState 'COMPLETED|FAILED|TIMEOUT|CANCELLED|NODE_FAIL'
    is JobState COMPLETED || fail "the job is $(field JobState)"
    for line in ' --memory=4800000000' 'The time limit is near' "Cleared .*driver.lock.* on $lost"; do
        grep -q -e "$line" "$work/job.log" || fail "job.log lacks '$line'"
    done
    ! grep -h AF_INET "$work"/node?.trace | grep -vE '"((::ffff:)?127\.[0-9.]+|::1)"' || fail "those are not loopback"
    python - $trials <<'END' || fail "the trials are not recorded once each"
import collections, sqlite3, sys

runs = sqlite3.connect("mlflow.db").execute(
    "SELECT value, status FROM runs LEFT JOIN tags ON tags.run_uuid = runs.run_uuid AND key = 'trial_id'"
).fetchall()
ended = open(".mpsim/ended-v1.txt").read().split()
print(f"{len(ended)} records of {len(set(ended))} trials; MLflow's runs: {dict(collections.Counter(s for _, s in runs))}")
once = len(ended) == len(set(ended)) == int(sys.argv[1])
sys.exit(not once or sorted(runs) != [(trial, "FINISHED") for trial in sorted(ended)])
END
    echo "Passed, after $(field Restarts) requeues."
}

case ${1:-} in
--node) run_node "$2" ;;
--inside)
    export MPSIM_CACHE=$work/cache
    unset MLFLOW_TRACKING_URI "${!SLURM_@}" "${!SBATCH_@}"
    declare -A node_pid
    echo "$(slurmd -V), $(ray --version); logs in $work"
    start_slurm
    submit
    interrupt time_limit
    interrupt requeue
    interrupt lost_node
    verify
    ;;
*)
    hash slurmctld slurmd munged ip strace mpsim
    work=$(mktemp -d /var/tmp/slurm-check-XXXX)
    export work
    cd "$work"
    exec unshare --net --uts --mount-proc --pid --kill-child "$script" --inside
    ;;
esac
