#!/usr/bin/env bash
# Everything that results/, profiles/ and the timings in the docs come from, for one GPU.
# Usage: tools/gpu-checks.sh BINARY OUT_DIR
set -uo pipefail
binary=$1
out=$2
mkdir -p "$out"
status=0
TIMEFORMAT='%R s'

"$binary" calibrate --out "$out/profile.toml" || status=1

echo "run --all --check:"
time "$binary" run --all --check --out "$out/results" >"$out/results.txt" 2>"$out/progress.txt" || status=1
grep -v '^\[' "$out/progress.txt"

echo "run pageable_memcpy, in turns with a process that only makes a context:"
"$(dirname "$0")/time-run.py" "$binary" || status=1

"$binary" run pageable_memcpy multi_dataset_pipeline launch_gaps shared_work_queue many_small_jobs \
    --backend gpu --set length=100us --audit --format csv >"$out/audit.csv" 2>/dev/null || status=1

echo "Ctrl-C in the middle of a run with MPS:"
mkdir "$out/tmp"
TMPDIR=$(realpath "$out/tmp") timeout --signal INT 6 "$binary" run many_small_jobs --trials 500 >/dev/null
if pgrep -a 'concbench|nvidia-cuda-mps' || ! rmdir "$out/tmp" || compgen -G '/tmp/concbench-*'; then
    echo "something was left behind"
    status=1
else
    echo "nothing was left behind"
fi
exit $status
