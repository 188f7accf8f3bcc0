#!/usr/bin/env bash
# Fuzzes each target for a while, from seeds that are in the repository. It needs cargo-fuzz.
# Usage: tools/fuzz.sh [SECONDS] [TARGET…]
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-60}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(expression planner kineto nsys recording)

mkdir -p fuzz/corpus/{expression,planner,kineto,nsys,recording}
cp experiments/*.toml fuzz/corpus/planner
echo "max(n * 2ms, t) > 1e3us and not (n % 3 == 1) ? '{n}KiB' : again" >fuzz/corpus/expression/seed
find tests/traces -name "*.json.gz" -size -8k | while read -r trace; do
    gzip -dc "$trace" >"fuzz/corpus/kineto/$(basename "$trace" .gz)"
done
for trace in tests/traces/*.sqlite.gz; do
    gzip -dc "$trace" >"fuzz/corpus/nsys/$(basename "$trace" .gz)"
done
for trace in tests/recording/traces/*.trace.gz; do
    # A few lines of each kind.
    gzip -dc "$trace" | awk 'NR > 1 && ($1 == "name" ? length < 60 : $1 == "site" || seen[$1]++ < 60)' >"fuzz/corpus/recording/$(basename "$trace" .gz)"
done
for target in "${targets[@]}"; do
    # The parsers are safe Rust, so panics and overflows are the findings, and a sanitizer only slows it.
    cargo fuzz run --sanitizer none --debug-assertions "$target" -- -max_total_time="$seconds" -timeout=30 -rss_limit_mb=4096
done
