# Fails a pull request that slows your program's step, or makes it wait for the GPU more often. Copy it into
# .github/workflows/, and set PROGRAM. The runner needs a GPU, concbench, and all that the program needs.
name: Step gate

on: pull_request

permissions:
  contents: read

jobs:
  steps:
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    env:
      # A few dozen steps are enough.
      PROGRAM: python train.py --steps 50
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: before
      - uses: actions/checkout@v5
        with:
          path: after
      # Both are recorded on this machine, since hosts differ by more than the tolerance.
      - run: |
          for side in before after; do
            (cd "$side" && concbench record --runs 6 --trace "$RUNNER_TEMP/$side.trace.gz" -- sh -c "$PROGRAM")
          done
      # On a runner that is shared, leave out --tolerance and --runs: --no-new-syncs needs no timing.
      - run: |
          concbench compare "$RUNNER_TEMP"/{before,after}.trace.gz --check --tolerance 5% --no-new-syncs \
            --format markdown --html "$RUNNER_TEMP/steps.html" --junit "$RUNNER_TEMP/steps.xml" >>"$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: steps
          path: ${{ runner.temp }}/steps.*
          overwrite: true
