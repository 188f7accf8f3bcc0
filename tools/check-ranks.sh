#!/usr/bin/env bash
# Times and records real NCCL jobs with planted faults, as several ranks on one GPU; see docs/ranks.md.
# Usage: tools/check-ranks.sh BINARY OUT_DIR
# No further stage begins after MOST_SECONDS.
# It needs PyTorch and MPS. A collective's kernel spins until its peers arrive, so the script is first tried
# without MPS, and no rank is ever killed under it: NCCL's timeout ends one that is left alone.
set -uo pipefail

if [ "$1" = --ranks ]; then
    export WORLD_SIZE=$2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$((20000 + RANDOM % 10000))
    # Each rank has SMs of its own, and so stands in for a GPU.
    export CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=$((80 / WORLD_SIZE)) CUDA_DEVICE_MAX_CONNECTIONS=8
    pids=()
    for ((rank = 0; rank < WORLD_SIZE; rank++)); do
        RANK=$rank python3 -W ignore "$(dirname "$0")/programs/ranks.py" "${@:3}" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid" || failed=1; done
    exit "${failed:-0}"
fi

binary=$1
out=$2
mkdir -p "$out"

stage() {
    echo "== after $SECONDS s: $1"
    [ "$SECONDS" -lt "${MOST_SECONDS:-600}" ] || exit 1
    "${@:2}" >"$out/$1.txt" 2>"$out/$1.log"
    code=$?
    [ $code -eq 0 ] || tail -n 20 "$out/$1.log"
    # With 2, the job ran well and only its analysis was refused.
    [ $code -eq 0 ] || [ $code -eq 2 ] || exit 1
    head -n 7 "$out/$1.txt"
}

record() {
    stage "$2" "$binary" record --trace "$out/$2.trace.gz" -- "$0" --ranks "$1" "$2"
}

stage without_mps "$binary" record --trace "$out/without_mps.trace.gz" -- \
    python3 -m torch.distributed.run --nproc-per-node 4 --master-addr 127.0.0.1 \
    "$(dirname "$0")/programs/ranks.py" moving uneven slow_stage --steps 1

directory=$(mktemp -d)
export CUDA_MPS_PIPE_DIRECTORY=$directory CUDA_MPS_LOG_DIRECTORY=$directory CUDA_MPS_PROTOCOL_VERSION=2
trap 'echo quit | nvidia-cuda-mps-control; rm -rf "$directory"' EXIT
nvidia-cuda-mps-control -d || exit

stage timed_2 "$0" --ranks 2 even slow_rank one_bucket --steps 30
record 2 slow_rank
record 2 one_bucket
stage timed_4 "$0" --ranks 4 even moving uneven pipeline slow_stage --steps 20 --traces "$out"
record 4 moving
record 4 uneven
echo "== done after $SECONDS s"
