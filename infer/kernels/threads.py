"""Work on several chunks side by side, each on its own share of the processor's threads.

That is faster than all threads on one chunk, where they wait for each other after every layer.
"""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Result = TypeVar("Result")
# Each lane holds a chunk in memory.
_MAX_LANES = 2
# A live block, or a search for its frames, is too small to share among more.
SMALL_STEP_THREADS = min(2, torch.get_num_threads())


def lanes_on(device: torch.device) -> int:
    threads = torch.get_num_threads()
    # With three threads, one would be left idle.
    return 1 if device.type != "cpu" or threads in (1, 3) else _MAX_LANES


def parallel_map(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], count: int, device: torch.device
) -> Iterator[Result]:
    """Yield results in order, without gradients. The caller's thread draws the `count` pieces."""
    lanes, plain = lanes_on(device), torch.no_grad()(work)
    remaining, running = iter(pieces), deque[Future[Result]]()
    # A last piece that has no partner gets all the threads.
    for _ in range(count - count % lanes if lanes > 1 else 0):
        running.append(_pool(lanes, torch.get_num_threads()).submit(plain, next(remaining)))
        if len(running) > lanes:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
    yield from map(plain, remaining)


@functools.cache
def _pool(lanes: int, threads: int) -> ThreadPoolExecutor:
    pool, everyone = ThreadPoolExecutor(lanes), threading.Barrier(lanes)

    def take_share(lane: int) -> None:
        torch.get_num_threads()  # A thread's first call sets it up, and would undo the next line.
        torch.set_num_threads(threads // lanes)
        everyone.wait()

    list(pool.map(take_share, range(lanes)))
    torch.set_num_threads(threads)  # Threads that start later copy the latest setting.
    return pool
