"""Run inside a child process, and carry out one task for each line of its input.

Events go to the parent as lines of JSON on standard output, which works even on a full disk.
"""

import json
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from runtime.hardware.system import collect_less
from runtime.messages import Monitor, on_interrupt, throttled
from runtime.processes.task import outcome_of, parse_task
from runtime.validation import to_json


def main() -> None:
    parent, stop_file = psutil.Process(int(sys.argv[1])), Path(sys.argv[2])
    collect_less()
    events = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # Whatever a library prints goes to the log.
    threading.Thread(target=_exit_with_parent, args=[parent], daemon=True).start()

    def send(**event: object) -> None:
        # On a line of its own, whatever was printed as the process started.
        print(f"\n{to_json(event)}", file=events, flush=True)

    def carry_out(request: dict[str, Any]) -> Any:
        task = parse_task(request["task"])
        # Only now: while torch loads there is nothing to save, so Ctrl+C may end the process.
        on_interrupt(stop_file.touch)
        os.chdir(request["folder"])
        monitor = Monitor(
            report=throttled(lambda progress: send(progress=progress)),
            notify=lambda sentence: send(notice=sentence),
            deliver=lambda part: send(part=part),
            should_stop=stop_file.exists,
        )
        return task.run(monitor)

    for line in sys.stdin:
        outcome = outcome_of(partial(carry_out, json.loads(line)))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.chdir(tempfile.gettempdir())  # Windows cannot delete a folder that a process is in.
        send(outcome=outcome)
    os._exit(0)  # A broken device can hang an orderly exit, which takes a second at best.


def _exit_with_parent(parent: psutil.Process) -> None:
    """Exit when the parent does, because an orphan would write to a project that is not locked."""
    with suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    os._exit(1)


if __name__ == "__main__":
    main()
