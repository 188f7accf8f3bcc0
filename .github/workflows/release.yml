# Builds the wheel and a plain archive, tries them, and keeps them as the run's artifact. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: ci/build-wheel.sh dist --release
      - run: ci/check-wheel.sh dist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: ls dist/concbench-"${GITHUB_REF_NAME#v}"-*.tar.gz
      - run: sha256sum -- *.whl *.tar.gz >SHA256SUMS
        working-directory: dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist
          if-no-files-found: error
          overwrite: true
