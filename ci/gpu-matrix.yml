# Measures on every GPU, and compares each with its baseline in results/. To use it, copy it into
# .github/workflows/ and give each self-hosted runner its GPU's name as a label.
name: GPU matrix

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    # The binary needs a C library at least as new as this machine's.
    runs-on: ubuntu-22.04
    outputs:
      # Each is a runner's label, and a folder in results/.
      gpus: '["h100", "h200"]'
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: concbench
          path: target/release/concbench

  measure:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        gpu: ${{ fromJSON(needs.build.outputs.gpus) }}
    runs-on: [self-hosted, linux, "${{ matrix.gpu }}"]
    timeout-minutes: 30
    # Two measurements on one GPU would disturb each other.
    concurrency: concbench-${{ matrix.gpu }}
    env:
      GPU: ${{ matrix.gpu }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: concbench
          path: bin
      - run: chmod +x bin/concbench
      - run: ci/gpu-measure.sh bin/concbench "measured/$GPU"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.gpu }}
          path: measured
          if-no-files-found: error

  compare:
    needs: [build, measure]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-22.04
    env:
      GPUS: ${{ join(fromJSON(needs.build.outputs.gpus), ' ') }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: concbench
          path: bin
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          merge-multiple: true
          path: measured
      - run: chmod +x bin/concbench
      - run: |
          read -ra gpus <<<"$GPUS"
          ci/gpu-compare.sh bin/concbench results measured report "${gpus[@]}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: report
