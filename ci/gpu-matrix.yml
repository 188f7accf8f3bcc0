# Measures on every GPU, and compares each with its baseline in results/. To use it, copy it into
# .github/workflows/ and give each self-hosted runner its GPU's name as a label. The runners must be
# of version 2.327.1 or later, which has the Node 24 that these actions run on.
name: GPU matrix

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

# Two measurements on one GPU would disturb each other. Whole runs take turns, so that a newer push replaces a
# waiting run, and not one GPU's job of it.
concurrency: concbench-gpu-matrix

jobs:
  build:
    runs-on: ubuntu-24.04
    outputs:
      # Each is a runner's label, and a folder in results/.
      gpus: '["h100", "h200"]'
    steps:
      - uses: actions/checkout@v5
      # This binary runs on glibc 2.28 and later. One from `cargo build` would need this machine's.
      - run: ci/build-wheel.sh dist --release
      - run: tar -xzf dist/*.tar.gz -C dist --strip-components 1
      - uses: actions/upload-artifact@v6
        with:
          name: concbench
          path: dist/concbench
          overwrite: true

  measure:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        gpu: ${{ fromJSON(needs.build.outputs.gpus) }}
    runs-on: [self-hosted, linux, "${{ matrix.gpu }}"]
    timeout-minutes: 35
    env:
      GPU: ${{ matrix.gpu }}
      # Fresh processes for each case. Intervals and the timing gate rest on them.
      RUNS: 6
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          name: concbench
          path: bin
      - run: chmod +x bin/concbench
      # With `exec`, a cancellation reaches concbench, which saves what is finished and frees the GPU.
      - run: exec ci/gpu-measure.sh bin/concbench "measured/$GPU"
        timeout-minutes: 30
      - if: ${{ always() }}
        uses: actions/upload-artifact@v6
        with:
          name: results-${{ matrix.gpu }}
          path: measured
          if-no-files-found: error
          # A job that is run again replaces what it left.
          overwrite: true

  compare:
    needs: [build, measure]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-24.04
    env:
      GPUS: ${{ join(fromJSON(needs.build.outputs.gpus), ' ') }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          name: concbench
          path: bin
      - uses: actions/download-artifact@v7
        with:
          pattern: results-*
          merge-multiple: true
          path: measured
      - run: chmod +x bin/concbench
      - run: |
          read -ra gpus <<<"$GPUS"
          ci/gpu-compare.sh bin/concbench results measured report "${gpus[@]}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: report
          path: report
          overwrite: true
