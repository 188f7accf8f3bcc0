#!/usr/bin/env bash
# Compiles the reproducer of every single-process case of the forum experiments, with the nvcc on PATH.
# On a GPU it also runs them, ROUNDS times (3): each must give concbench's verdict, and its span within 5%.
#
# Usage: ci/check-reproducers.sh BINARY OUT_DIR [EXPERIMENT...]
set -euo pipefail

binary=$(realpath "${1:?usage: check-reproducers.sh BINARY OUT_DIR [EXPERIMENT...]}")
out=${2:?usage: check-reproducers.sh BINARY OUT_DIR [EXPERIMENT...]}
shift 2
(($#)) || set -- pageable_memcpy multi_dataset_pipeline launch_gaps shared_work_queue many_small_jobs
catalogue=$(realpath "$(dirname "$0")/../experiments")
mkdir -p "$out"
cd "$out"

# Prints an experiment without the variants that a reproducer cannot express.
expressible() {
    local refused=" " variant why
    while read -r variant; do
        why=$("$binary" repro "$1" --variant "$variant" 2>&1 >/dev/null) && continue
        [[ $why == *"several processes"* || $why == *MPS* ]] || { echo "$why" >&2 && return 1; }
        refused+="$variant "
    done < <(sed -n 's/^name = "\(.*\)"$/\1/p' "$1")
    awk -v refused="$refused" '
        /^\[\[variants\]\]/ { getline name; split(name, part, "\""); skip = index(refused, " " part[2] " ")
                              if (!skip) print $0 "\n" name; next }
        !skip' "$1"
}

# From concbench's CSV: variant, params, origin, verdict and span.
figures() {
    awk -F, -v OFS=, 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next }
        { print $at["variant"], $at["params"], $at["origin"], $at["verdict"], $at["span_us"] }'
}

# One line for each case: program, origin, verdict, span.
: >cases.txt
for experiment; do
    expressible "$catalogue/$experiment.toml" >"$experiment.toml"
    "$binary" run "$experiment.toml" --format csv >"$experiment.csv"
    while IFS=, read -r variant params origin verdict span; do
        program="$experiment-$variant${params:+-${params// /-}}"
        settings=()
        for param in $params; do settings+=(--set "$param"); done
        "$binary" repro "$experiment.toml" --variant "$variant" "${settings[@]}" >"$program.cu"
        echo "$program $origin $verdict $span" >>cases.txt
    done < <(figures <"$experiment.csv")
done

if grep -q ' measured ' cases.txt; then target=(-arch=native); else target=(-arch=sm_90 -c); fi
cut -d' ' -f1 cases.txt |
    xargs -P "$(nproc)" -I{} nvcc -std=c++17 -O2 -Werror all-warnings "${target[@]}" -o {}.out {}.cu
echo "$(wc -l <cases.txt) reproducers compile"

grep -q ' measured ' cases.txt || exit 0

# The host's launch rate differs from process to process, so the two take turns, and medians are compared.
: >rounds.txt
for ((round = 0; round < ${ROUNDS:-3}; round++)); do
    for experiment; do
        "$binary" run "$experiment.toml" --format csv | figures | while IFS=, read -r variant params _ verdict span; do
            program="$experiment-$variant${params:+-${params// /-}}"
            echo "$program $verdict $span $(timeout 60 "./$program.out" | awk -F'[ =]' '{ print $2, $4 }')" >>rounds.txt
        done
    done
done
python3 - <<'PYTHON'
import sys
from statistics import median, mode

rounds = {}
for line in open("rounds.txt"):
    program, *figures = line.split()
    rounds.setdefault(program, []).append(figures)
missed = 0
for program, rows in rounds.items():
    verdict, own_verdict = (mode(row[at] for row in rows) for at in (0, 2))
    span, own_span = (median(float(row[at]) for row in rows) for at in (1, 3))
    off = own_span / span - 1
    # Where concbench's own trials disagree, there is no verdict to give.
    ok = verdict in (own_verdict, "inconclusive") and abs(off) <= 0.05
    missed += not ok
    print(f"{'ok' if ok else 'MISS':4} {program:52} {verdict:12} {span:9.1f} us   program: {own_verdict:10} {own_span:9.1f} us {off:+6.1%}")
sys.exit(f"{missed} reproducers differ from concbench" if missed else 0)
PYTHON
