"""The peak memory of a command together with all the processes that it starts.

python -m benchmarks.memory voicewright train ...
"""

import subprocess
import sys
import threading
from contextlib import suppress
from typing import Self

import psutil

_POLL_SECONDS = 0.1


class PeakMemory:
    """Of this process's descendants, as the sum of their resident sizes."""

    def __init__(self) -> None:
        self.gb = 0.0
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()

    def _watch(self) -> None:
        while not self._ended.wait(_POLL_SECONDS):
            with suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                self.gb = max(self.gb, sum(each.memory_info().rss for each in family) / 1e9)


def main() -> None:
    with PeakMemory() as peak:
        code = subprocess.call(sys.argv[1:])
    print(f"Peak memory: {peak.gb:.2f} GB", file=sys.stderr)
    sys.exit(code)


if __name__ == "__main__":
    main()
