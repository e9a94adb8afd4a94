"""The kinds of failure that another plan might cure, and how to tell them from an error."""

import re

MEMORY, NO_ENGINE, HALF_PRECISION, NOT_FINITE = "memory", "no-engine", "half", "not-finite"
WRONG_RESULTS, BACKEND, CRASH, HANG = "wrong-results", "backend", "crash", "hang"

_IN_WORDS = {
    MEMORY: "Memory ran out",
    NO_ENGINE: "cuDNN found no way to run a layer",
    HALF_PRECISION: "An operation failed in half precision",
    NOT_FINITE: "The calculation kept giving numbers that are not finite",
    WRONG_RESULTS: "The results differ from the processor's own",
    BACKEND: "PyTorch reported an error",
    CRASH: "The process crashed",
    HANG: "The process stopped answering",
}
# The first that matches counts.
_SIGNS = (
    (MEMORY, r"out.of.(device.)?memory|alloc_failed|can't allocate memory|not enough memory"),
    (NO_ENGINE, r"unable to find an? (engine|valid cudnn)|cudnn_status|cudnn error|miopen"),
    (HALF_PRECISION, r"cublas_status_not_supported|\bhalf\b|float16"),
    # These spoil the process that they happen in, but may not happen in the next one.
    (CRASH, r"device-side assert|illegal (memory|instruction)|launch fail|launch timed out"),
    (CRASH, r"connection (closed|reset) by peer|nccl"),
)


class Fault(Exception):
    def __init__(self, kind: str, detail: str = "", culprit: str | None = None) -> None:
        super().__init__(f"{_IN_WORDS[kind]} ({detail})" if detail else _IN_WORDS[kind])
        self.kind, self.detail = kind, detail
        # The recording that it happens on, if it happens on no other.
        self.culprit = culprit


def fault_of(error: BaseException) -> Fault | None:
    """None if the device is not to blame."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, MemoryError):
        return Fault(MEMORY)
    if not isinstance(error, RuntimeError) and not (
        isinstance(error, TypeError) and "MPS" in str(error)
    ):
        return None
    signs = (kind for kind, sign in _SIGNS if re.search(sign, str(error), re.IGNORECASE))
    return Fault(next(signs, BACKEND), first_line(error))


def first_line(error: BaseException) -> str:
    return re.split(r"\n|\. ", str(error).strip())[0][:160].rstrip(".")
