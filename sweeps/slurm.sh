#!/bin/bash
# Run a study on a Ray cluster that lasts as long as a SLURM job, and requeue the job until the study is done.
#   sbatch --mem=64G sweeps/slurm.sh sweeps/msrp-large.yaml      (from the workspace, with mpsim's environment active)
# No memory is asked for below, because sbatch would then refuse --mem-per-cpu. Without GPUs, add --gpus-per-node=0.
#SBATCH --job-name=mpsim
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=2
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

: "${1:?usage: sbatch slurm.sh STUDY.yaml [options of mpsim sweep]}" "${SLURM_JOB_ID:?submit this script with sbatch}"

# Two minutes before the time limit. After preemption or the loss of this node, SLURM requeues the job by itself.
requeue() {
    if kill -TERM %?mpsim 2> /dev/null && wait $!; then
        exit 0  # the study ended just in time
    fi
    echo "The time limit is near. Requeueing job $SLURM_JOB_ID." >&2
    scontrol requeue "$SLURM_JOB_ID"
    exit 0
}
trap requeue USR1

# Ray would count the whole node, so it is told what the job has. Under --mem=0, that is all the memory.
cores=$SLURM_CPUS_PER_TASK gpus=${SLURM_GPUS_ON_NODE:-0}
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cores + ${SLURM_MEM_PER_GPU:-0} * gpus))}
store=$((megabytes && megabytes < 16000 ? megabytes * 125000 : 2000000000))
resources=(--num-cpus="$cores" --num-gpus="$gpus" --object-store-memory="$store")
((megabytes == 0)) || resources+=(--memory=$((megabytes * 800000)))
if ((megabytes && megabytes < 2000 * cores)); then
    echo "Warning: $megabytes MB is little for $cores cores, so some may stay idle. Give sbatch --mem or --mem-per-cpu." >&2
fi

nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
mapfile -t others < <(grep -vxF "$SLURMD_NODENAME" <<< "$nodes")
((${#others[@]})) || export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0  # a lone node stays on loopback

# This node's address on the way to the others. Connecting a datagram socket sends nothing.
ip=$(python -c 'import socket, sys
route = socket.socket(type=socket.SOCK_DGRAM)
route.connect((sys.argv[1], 9))
print(route.getsockname()[0])' "${others[0]:-127.0.0.1}")
port=$((20000 + SLURM_JOB_ID % 10000))

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
RAY_TMPDIR=$(mktemp -u /tmp/ray-XXXXXX)
# Even with statistics off, `ray start` posts one report, unless the address for it is no URL.
export RAY_AUTH_TOKEN RAY_TMPDIR RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
unset RAY_ADDRESS

# Start Ray on a node, as a step that SLURM ends with the job. Without that file in its home, Ray would ask the cloud
# metadata addresses where it is running.
start_ray() {
    srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$cores" --export=ALL bash -ec '
        mkdir -m 700 "$RAY_TMPDIR" "$RAY_TMPDIR/home"
        echo "{}" > "$RAY_TMPDIR/home/ray_bootstrap_config.yaml"
        export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
        export TRITON_HOME=${TRITON_HOME:-$HOME}
        HOME=$RAY_TMPDIR/home exec ray start --block "$@" > /dev/null' ray "${resources[@]}" "${@:2}" &
}

echo "Starting Ray on $SLURM_JOB_NODELIST with ${resources[*]}" >&2
start_ray "$SLURMD_NODENAME" --head --node-ip-address="$ip" --port="$port" --include-dashboard=false
head=$!
until [[ $(timeout 30 ray status --address="$ip:$port" 2> /dev/null) == *CPU* ]]; do
    if ! kill -0 "$head" 2> /dev/null || ((SECONDS > 600)); then
        echo "Ray's head did not start. Its logs are in $RAY_TMPDIR on $SLURMD_NODENAME." >&2
        exit 1
    fi
    sleep 1
done
for node in "${others[@]}"; do
    start_ray "$node" --address="$ip:$port"  # the sweep takes up nodes as they join
done

RAY_ADDRESS=$ip:$port mpsim sweep "$@" &
wait $!
