#!/usr/bin/env bash
# Measures on this machine's GPU, and saves the results for ci/gpu-compare.sh.
# With no RUN_ARGS it runs the whole catalogue, and fails if there is no GPU.
set -euo pipefail

if (($# < 2)); then
  echo "usage: $0 BINARY OUT_DIR [RUN_ARGS...]" >&2
  exit 2
fi
binary=$1 out=$2
shift 2
(($#)) || set -- --all --backend gpu

# Results left by an earlier job would hide the cases that this one fails to run.
if [[ -d $out && -n $(ls -A "$out") ]]; then
  echo "$out is not empty: give each job a folder of its own" >&2
  exit 2
fi
mkdir -p "$out"
"$binary" run "$@" --out "$out" | tee "$out/run.txt"
