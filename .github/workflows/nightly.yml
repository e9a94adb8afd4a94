# Every test, including those that are too slow for each change.
name: Nightly

on:
  schedule:
    - cron: "43 2 * * *"
  workflow_call:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    # Debian has Chromium as a package, and the script installs packages as root.
    container: python:3.11-bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Install Wine
        run: |
          apt-get update
          apt-get install -y --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32
      - run: .ci/run -m "nightly or not nightly"
