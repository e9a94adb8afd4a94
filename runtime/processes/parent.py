"""Start child processes and run tasks in them, so that a crash or a hang is just another result."""

import atexit
import json
import math
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from runtime.bundled import IMPORT_ROOT, qualify
from runtime.hardware.plan import CRASH, HANG, MEMORY, Fault
from runtime.hardware.system import usable_memory
from runtime.messages import Monitor, Progress, Stopped, Text, VoicewrightError
from runtime.processes.task import Outcome, Rank, Result, Task, pack_task
from runtime.validation import parse, to_json

# torch reads these as it loads. The user's own values come first.
TORCH_VARIABLES = {
    # Its threads spin while they wait for each other, by default thirty times as long. Beside one
    # busy program, that makes training ten times slower.
    "GOMP_SPINCOUNT": "10000",
    # It would send some operations on a card to Triton, which needs a C compiler.
    "TORCH_DISABLE_NATIVE_JIT": "1",
}

_POLL_SECONDS = 0.1
_MAX_SILENCE_SECONDS = 30 * 60
# A process that is killed with less than this free was killed by the system, for its memory.
_SCARCE_BYTES = 400e6
# When one rank fails the others lose it and fail too. The cause gets this long to arrive.
_GRACE_SECONDS = 5.0
_WINDOWS_CTRL_C = 0xC000013A

_IDLE_POLL_SECONDS = 0.25


def python_command(module: str, *arguments: object) -> list[str]:
    # -P keeps a "train" folder or script in the working directory from hiding ours.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def detached_options() -> dict[str, Any]:
    """Return `Popen` options so that Ctrl+C or a closed window leaves the child time to save."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def child_environment() -> dict[str, str]:
    search_path = os.pathsep.join(filter(None, [str(IMPORT_ROOT), os.environ.get("PYTHONPATH")]))
    return {**TORCH_VARIABLES, **os.environ, "PYTHONPATH": search_path, "PYTHONUTF8": "1"}


def run_task(
    task: Task[Result, Any], monitor: Monitor, *, ranks: int = 1, time_limit: float = math.inf
) -> Result:
    """Run the task in a new process for each rank, and return the first rank's result."""
    with closing(ChildProcesses(ranks)) as children:
        return children.run(task, monitor, time_limit)


class ChildProcesses:
    """These processes, one for each rank, take task after task until they are closed."""

    def __init__(self, ranks: int = 1) -> None:
        self.is_busy = False
        self._scratch = tempfile.TemporaryDirectory()
        self._stop_file = Path(self._scratch.name, "stop")
        # Each item is a rank, with one of its events or with its exit code.
        self._events: queue.Queue[tuple[int, dict[str, Any] | int]] = queue.Queue()
        command = python_command(qualify("runtime.processes.child"), os.getpid(), self._stop_file)
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.processes = [
            subprocess.Popen(command, env=child_environment(), **pipes) for _ in range(ranks)
        ]
        for rank in range(ranks):
            threading.Thread(target=self._relay, args=[rank], daemon=True).start()

    def run(
        self, task: Task[Result, Any], monitor: Monitor, time_limit: float = math.inf
    ) -> Result:
        self._stop_file.unlink(missing_ok=True)
        init_method = self._stop_file.with_name("rendezvous").as_uri()
        folder = self._stop_file.parent
        with suppress(FileNotFoundError):  # It may have been deleted during a long job.
            folder = Path.cwd()
        for index, process in enumerate(self.processes):
            own = replace(task, rank=Rank(index, len(self.processes), init_method))
            request = to_json({"task": pack_task(own), "folder": folder})
            # In a thread, because a child that hangs as it starts never reads its input.
            threading.Thread(target=_send, args=[process, request], daemon=True).start()
        deliver, (of_result, of_part) = monitor.deliver, task.types()
        monitor = replace(monitor, deliver=lambda part: deliver(parse(of_part, part)))
        self.is_busy = True
        outcome = self._wait_for_outcome(monitor, time_limit)
        self.is_busy = False
        return parse(of_result, outcome.unwrap())

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            with suppress(subprocess.TimeoutExpired):  # One that is stuck in a driver cannot die.
                process.wait(timeout=30)
        self._scratch.cleanup()

    def _relay(self, rank: int) -> None:
        process = self.processes[rank]
        assert process.stdin and process.stdout
        with suppress(OSError), process.stdin, process.stdout:
            for line in process.stdout:
                with suppress(ValueError):  # A library may print while it is being imported.
                    if isinstance(event := json.loads(line), dict):
                        self._events.put((rank, event))
        self._events.put((rank, process.wait()))

    def _wait_for_outcome(self, monitor: Monitor, time_limit: float) -> Outcome:
        outcomes: dict[int, Outcome] = {}
        waited = silent = since_failure = 0.0
        scarce_at, last_tick = -math.inf, time.monotonic()
        while len(outcomes) < len(self.processes) and since_failure < _GRACE_SECONDS:
            # At most a second counts at once, so that a laptop's sleep is not taken for a hang.
            tick, last_tick = min(1.0, time.monotonic() - last_tick), time.monotonic()
            waited, silent = waited + tick, silent + tick
            since_failure += tick * any(each.has_failed for each in outcomes.values())
            if waited > time_limit or silent > _MAX_SILENCE_SECONDS:
                raise Fault(HANG, f"for {min(waited, silent):.0f} s")
            if usable_memory()[1] < _SCARCE_BYTES:
                scarce_at = waited
            if monitor.should_stop():
                if time_limit < math.inf:  # Such a task has nothing to save.
                    raise Stopped
                self._stop_file.touch()
            try:
                rank, event = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            silent = 0.0
            if isinstance(event, int):
                memory_was_scarce = waited - scarce_at < 5
                outcomes.setdefault(rank, _outcome_of_exit(event, memory_was_scarce))
            elif "outcome" in event:
                outcomes[rank] = parse(Outcome, event["outcome"])
            elif rank == 0:
                _dispatch(event, monitor)
        failures = [each for _, each in sorted(outcomes.items()) if each.has_failed]
        # A crash comes last, because it may only be the loss of the rank that failed first.
        failures.sort(key=lambda each: bool(each.fault and each.fault[0] == CRASH))
        return failures[0] if failures else outcomes[0]


def _send(process: subprocess.Popen[bytes], request: str) -> None:
    assert process.stdin
    with suppress(OSError, ValueError):  # The child has died, which its relay reports.
        process.stdin.write(f"{request}\n".encode())
        process.stdin.flush()


def _dispatch(event: dict[str, Any], monitor: Monitor) -> None:
    if "progress" in event:
        monitor.report(parse(Progress, event["progress"]))
    elif "notice" in event:
        monitor.notify(parse(Text, event["notice"]))
    elif "part" in event:
        monitor.deliver(event["part"])


def _outcome_of_exit(code: int, memory_was_scarce: bool) -> Outcome:
    if code == -getattr(signal, "SIGKILL", 9):
        if memory_was_scarce:
            return Outcome(fault=(MEMORY, "the system ended the process", None))
        return Outcome(
            error="The work was killed by another program, or by the system for lack of memory. "
            "Start it again; training goes on from its last checkpoint."
        )
    if code in (-signal.SIGINT, -signal.SIGTERM, _WINDOWS_CTRL_C):
        return Outcome(stopped=True)
    how = signal.strsignal(-code) if code < 0 else f"exit code {code:#x}"
    return Outcome(fault=(CRASH, str(how), None))


class WarmWorker:
    """This runs one task at a time in a process that ends after a fault or a long idle time."""

    def __init__(self, idle_seconds: float) -> None:
        self.idle_seconds = idle_seconds
        self._child: ChildProcesses | None = None
        self._busy, self._last_used = threading.Lock(), 0.0
        self._must_yield: Callable[[], bool] = bool
        atexit.register(self.release)

    @property
    def pid(self) -> int | None:
        child = self._child
        return child.processes[0].pid if child and child.processes[0].poll() is None else None

    def run(
        self, task: Task[Result, Any], monitor: Monitor, must_yield: Callable[[], bool]
    ) -> Result:
        """Return the task's result. From then on, the process ends once `must_yield` is true."""
        with self._busy:
            if self._child is None or self.pid is None:
                self._close()
                self._child = ChildProcesses()
                threading.Thread(target=self._watch, args=[self._child], daemon=True).start()
            try:
                return self._child.run(task, monitor)
            except BaseException as error:
                # A fault can spoil the process. After anything unforeseen it may still be at work.
                if not isinstance(error, VoicewrightError | Stopped) or self._child.is_busy:
                    self._close()
                raise
            finally:
                self._last_used, self._must_yield = time.monotonic(), must_yield

    def release(self) -> None:
        """End the process now, unless it is at work."""
        # Without a child, another thread may be closing it, and the memory is not yet free.
        if self._busy.acquire(timeout=0 if self._child else 30):
            try:
                self._close()
            finally:
                self._busy.release()

    def _watch(self, child: ChildProcesses) -> None:
        while self._child is child:
            time.sleep(_IDLE_POLL_SECONDS)
            with suppress(VoicewrightError, OSError):
                if time.monotonic() - self._last_used > self.idle_seconds or self._must_yield():
                    self.release()

    def _close(self) -> None:
        if child := self._child:
            self._child = None
            child.close()
