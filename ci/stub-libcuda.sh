#!/usr/bin/env bash
# Makes a libcuda.so of empty functions, so that the `cust` benchmark links with no CUDA toolkit.
# Usage: ci/stub-libcuda.sh OUT_DIR; then CUDA_LIBRARY_PATH=OUT_DIR cargo bench --features cust
set -euo pipefail
mkdir -p "$1/lib64"
manifest=$(cargo metadata --format-version 1 --features cust | grep -o '"[^"]*cust_raw-[^"]*/Cargo.toml"' | tr -d '"')
grep -rho 'pub fn cu[A-Za-z0-9_]*' "$(dirname "$manifest")/src" | sort -u | sed 's/pub fn \(.*\)/void \1(void) {}/' |
    cc -x c -shared -fPIC -Wl,-soname,libcuda.so.1 -o "$1/lib64/libcuda.so" -
