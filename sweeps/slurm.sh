#!/bin/bash
# Run a study on a Ray cluster that lasts as long as a SLURM job, and requeue the job until the study is done.
#   sbatch sweeps/slurm.sh sweeps/msrp-large.yaml      (from the workspace, with mpsim's environment active)
# This script has not been run on a real SLURM cluster.
#SBATCH --job-name=mpsim
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=2
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append
set -euo pipefail

study=${1:?usage: sbatch slurm.sh STUDY.yaml}
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address="${nodes[0]}:$port"

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_TMPDIR="/tmp/ray-$SLURM_JOB_ID"

# Ray would count the whole node, so it is told what the job has. SLURM ends these steps with the job.
start_ray() {
    srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" \
        --memory=$((SLURM_MEM_PER_NODE * 800000)) --object-store-memory=2000000000 "${@:2}" &
}

start_ray "${nodes[0]}" --head --port="$port" --include-dashboard=false
for attempt in {1..60}; do
    ray health-check --address="$address" 2>/dev/null && break
    ((attempt < 60)) || { echo "Ray's head did not start." >&2; exit 1; }
    sleep 5
done
for node in "${nodes[@]:1}"; do
    start_ray "$node" --address="$address"  # the sweep takes up nodes as they join
done

RAY_ADDRESS=$address mpsim sweep "$study" &
sweep=$!

# Two minutes before the time limit. After preemption, SLURM requeues the job by itself.
requeue() {
    kill -TERM "$sweep"
    wait "$sweep" || scontrol requeue "$SLURM_JOB_ID"
    exit 0
}
trap requeue USR1
wait "$sweep"
