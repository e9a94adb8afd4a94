#!/usr/bin/env bash
# Sets Voicewright up on first use, then runs it.
#   ./run.sh        opens the page
#   ./run.sh ARGS   is "voicewright ARGS"
#   ./run.sh test   runs the tests; further arguments go to pytest
#   ./run.sh lint   runs the style, type and import checks
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$here/.venv
python=$venv/bin/python

fail() { echo "$1" >&2; exit 1; }

make_venv() {
  local candidate supported='import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])'
  for candidate in ${PYTHON:-} python3 python3.12 python3.11 python; do
    if "$candidate" -c "$supported" 2>/dev/null; then
      "$candidate" -m venv --clear "$venv" >&2 ||
        fail "Python could not make an environment. On Debian or Ubuntu, install python3-venv."
      return
    fi
  done
  fail "Voicewright needs Python 3.11 or 3.12. Install one from python.org, then run this again."
}

pip_install() { "$python" -m pip install --disable-pip-version-check "$@" >&2; }

install_app() {
  echo "Setting up Voicewright. This downloads a few GB, once." >&2
  grep -v '^pyworld' "$here/requirements.txt" > "$venv/required.txt"
  pip_install -r "$venv/required.txt" && pip_install -q --no-deps -e "$here" || return
  pip_install -q "$(grep '^pyworld' "$here/requirements.txt")" 2> "$venv/pyworld.log" ||
    echo "pyworld needs a C++ compiler and was left out. All but Harvest and DIO pitch works." >&2
}

install_dev_tools() { pip_install -q -r "$here/requirements-dev.txt"; }

# once STEP FILE...: runs STEP unless it has succeeded in this folder for these files' content.
once() {
  local step=$1 wanted
  shift
  wanted="$here $(cat "$@" | cksum)"
  [[ $(cat "$venv/$step.done" 2>/dev/null) == "$wanted" ]] && return
  "$step" || fail "Set-up did not finish. Check the connection and free disk space, then run this again."
  echo "$wanted" > "$venv/$step.done"
}

[[ -x $python && -e $venv/bin/pip ]] || make_venv
once install_app "$here/requirements.txt" "$here/pyproject.toml"

case ${1:-} in
  test)
    once install_dev_tools "$here/requirements-dev.txt"
    cd "$here"
    # Most of the time goes on starting processes, so one thread for each of two workers is fastest.
    OMP_NUM_THREADS=${OMP_NUM_THREADS:-1} exec "$python" -m pytest -n 2 --dist worksteal "${@:2}"
    ;;
  lint)
    once install_dev_tools "$here/requirements-dev.txt"
    cd "$here"
    "$python" -m ruff check .
    "$python" -m ruff format --check .
    "$python" -m mypy
    "$python" "$venv/bin/lint-imports"
    ;;
  *)
    # -P keeps a "train" folder or script in the working directory from hiding ours.
    exec "$python" -P -m voicewright "$@"
    ;;
esac
