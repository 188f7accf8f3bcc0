#!/usr/bin/env bash
# Installs in each of the three ways, and runs the binary outside the checkout.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$repository/target

try() {
    cargo install --quiet --locked --debug --force --root "$scratch/root" "$@"
    (cd "$scratch" && root/bin/concbench run pageable_memcpy >table.txt && grep -q pageable_copy table.txt)
    echo "installed and ran: cargo install $*"
}

try --path "$repository"
try --git "file://$repository" concbench
(cd "$repository" && cargo package --quiet --locked --no-verify --allow-dirty)
tar -xzf "$CARGO_TARGET_DIR"/package/concbench-*.crate -C "$scratch"
try --path "$scratch"/concbench-*/
