name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Here nothing may be skipped for lack of a program or a download.
  complete:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        id: python
        with:
          python-version: ${{ matrix.python }}
      - name: Test
        if: runner.os != 'Windows'
        run: ./run.sh test
        env:
          PYTHON: ${{ steps.python.outputs.python-path }}
      - name: Test on Windows
        if: runner.os == 'Windows'
        shell: cmd
        run: run.bat test
        env:
          PYTHON: ${{ steps.python.outputs.python-path }}
