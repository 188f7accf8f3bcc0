#!/usr/bin/env bash
# Compiles the reproducer of every single-process case of the forum experiments, with the nvcc on PATH.
# On a GPU it also runs them: each must give concbench's verdict, and its span within 5%.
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
    done < <(awk -F, -v OFS=, 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next }
        { print $at["variant"], $at["params"], $at["origin"], $at["verdict"], $at["span_us"] }' "$experiment.csv")
done

if grep -q ' measured ' cases.txt; then target=(-arch=native); else target=(-arch=sm_90 -c); fi
cut -d' ' -f1 cases.txt |
    xargs -P "$(nproc)" -I{} nvcc -std=c++17 -O2 -Werror all-warnings "${target[@]}" -o {}.out {}.cu
echo "$(wc -l <cases.txt) reproducers compile"

missed=0
while read -r program origin verdict span; do
    [[ $origin == measured ]] || continue
    printed=$(timeout 60 "./$program.out")
    # Where concbench's own trials disagree, there is no verdict to give.
    awk -F'[ =]' -v program="$program" -v verdict="$verdict" -v span="$span" '{
        off = 100 * ($4 / span - 1)
        ok = ($2 == verdict || verdict == "inconclusive") && off <= 5 && off >= -5
        printf "%-4s %-52s %-12s %9.1f us   program: %-10s %9.1f us %+6.1f%%\n",
            ok ? "ok" : "MISS", program, verdict, span, $2, $4, off
        exit !ok }' <<<"$printed" || missed=$((missed + 1))
done <cases.txt
((missed == 0)) || { echo "$missed reproducers differ from concbench" >&2 && exit 1; }
