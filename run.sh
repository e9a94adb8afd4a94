#!/usr/bin/env bash
# Sets Voicewright up on first use, then runs it.
#   ./run.sh        opens the page
#   ./run.sh ARGS   is "voicewright ARGS"
#   ./run.sh test   runs the tests; further arguments go to pytest
#   ./run.sh lint   runs the style, type and import checks
#   ./run.sh install NAME  adds an optional package now, instead of on its first use
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
supported='import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))'
if [[ -n ${PYTHON:-} ]] && ! "$PYTHON" -c "$supported" 2> /dev/null; then
  echo "The variable PYTHON is “${PYTHON}”, which is not Python 3.11 to 3.14. Looking for another." >&2
fi
for python in "$here/.venv/bin/python" "${PYTHON:-python3}" python3 python3.{13,12,11,14} python; do
  if "$python" -c "$supported" 2> /dev/null; then
    exec "$python" "$here/deploy/start.py" "$@"
  fi
done
found=$(python3 --version 2> /dev/null || echo "no Python")
echo "Voicewright needs Python 3.11 to 3.14, and found $found." \
  "Install Python 3.13 from python.org, then run this again." >&2
exit 1
