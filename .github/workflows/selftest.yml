# A new user's first run, with the published weights.
name: Self-test

on:
  schedule:
    - cron: "17 4 * * 1"
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  selftest:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        # An engine that is named fails, instead of being skipped, if its weights cannot be had.
        engine: [compact, full]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      # Optional. The hub limits downloads by address, and the runners share theirs.
      HF_TOKEN: ${{ secrets.HF_TOKEN }}
      # The runners have no usable card, though macOS claims one, and little memory.
      OPTIONS: --engine ${{ matrix.engine }} --device cpu ${{ matrix.engine == 'full' && '--batch-size 1' || '' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        id: python
        with:
          python-version: "3.13"
      - name: Self-test
        if: runner.os != 'Windows'
        run: |
          read -ra options <<< "$OPTIONS"
          ./run.sh weights --download contentvec
          ./run.sh weights --download rmvpe
          ./run.sh selftest "${options[@]}"
        env:
          PYTHON: ${{ steps.python.outputs.python-path }}
      - name: Self-test on Windows
        if: runner.os == 'Windows'
        shell: cmd
        run: |
          call run.bat weights --download contentvec || exit /b 1
          call run.bat weights --download rmvpe || exit /b 1
          call run.bat selftest %OPTIONS%
        env:
          PYTHON: ${{ steps.python.outputs.python-path }}
