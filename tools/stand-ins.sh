#!/usr/bin/env bash
# Checks the catalogue on this GPU while it stands in for older GPUs and slower hosts; see docs/accuracy.md.
# Usage: tools/stand-ins.sh BINARY OUT_DIR [STAND_IN…]
# STAND_IN is sm_60, coarse_timer, slow_calls, 32_sms or none. The default is the first four.
# TRIALS sets the trials for each case, and EXPERIMENTS names some in place of all.
set -uo pipefail
binary=$1
out=$2
shift 2
[ $# -gt 0 ] || set -- sm_60 coarse_timer slow_calls 32_sms
mkdir -p "$out"
read -ra experiments <<<"${EXPERIMENTS:---all}"

check() {
    "$binary" run "${experiments[@]}" --backend gpu --check ${TRIALS:+--trials "$TRIALS"} --out "$out/$1" >"$out/$1.txt" 2>"$out/$1.log"
}

# A quarter of a 132-SM GPU, under a daemon of this script's own. Eight work queues are the default without MPS.
check_under_mps() (
    directory=$(mktemp -d)
    export CUDA_MPS_PIPE_DIRECTORY=$directory CUDA_MPS_LOG_DIRECTORY=$directory CUDA_MPS_PROTOCOL_VERSION=2
    trap 'echo quit | nvidia-cuda-mps-control; rm -rf "$directory"' EXIT
    nvidia-cuda-mps-control -d || exit
    export CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25 CUDA_DEVICE_MAX_CONNECTIONS=8
    # A client that cannot attach would run on the whole GPU, and pass.
    doctor=$("$binary" doctor)
    grep -q 'a daemon already serves' <<<"$doctor" || { echo "$doctor" >"$out/$1.log"; exit 1; }
    check "$1"
)

status=0
for stand_in; do
    SECONDS=0
    case $stand_in in
    none) check none ;;
    32_sms) check_under_mps 32_sms ;;
    *) CONCBENCH_STAND_IN=$stand_in check "$stand_in" ;;
    esac
    code=$?
    echo "$stand_in: exit $code after $SECONDS s"
    grep -v '^\[' "$out/$stand_in.log"
    [ $code -eq 0 ] || status=1
done
exit $status
