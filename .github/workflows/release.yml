name: Package and bundle

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nightly:
    uses: ./.github/workflows/nightly.yml

  package:
    needs: nightly
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: ./run.sh lint
      - run: .venv/bin/python -m deploy.check_pins
      - run: .venv/bin/python -m deploy.check_package
      - run: .venv/bin/python -m build
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: dist/

  bundle:
    needs: nightly
    runs-on: windows-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: cmd
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - run: run.bat test tests/e2e/test_launcher.py
      - run: .venv\Scripts\python -m deploy.bundle
      - run: .venv\Scripts\python -m deploy.check_bundle dist\Voicewright-windows.zip
      - uses: actions/upload-artifact@v4
        with:
          name: Voicewright-windows
          path: dist/Voicewright-windows.zip
          compression-level: 0
