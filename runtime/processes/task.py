"""A task is a frozen dataclass that says what work a child process is to do, and does it.

It names the types of its result, and of the parts that it delivers on the way.
"""

import pkgutil
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, get_args

from runtime.hardware.plan import Fault, fault_of
from runtime.messages import Monitor, Stopped, Text, VoicewrightError, explain, place_of
from runtime.validation import parse

Result = TypeVar("Result")
Part = TypeVar("Part")


@dataclass(frozen=True)
class Rank:
    """A rank is one of several processes that carry out a task together."""

    index: int = 0
    count: int = 1
    init_method: str = ""


@dataclass(frozen=True, kw_only=True)
class Task(Generic[Result, Part]):
    rank: Rank = field(default_factory=Rank)

    def run(self, monitor: Monitor) -> Result:
        raise NotImplementedError

    @classmethod
    def types(cls) -> tuple[Any, ...]:
        """Return the types of the result and of a part."""
        return get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """An outcome says how a task ended. Without a stop, a fault or an error, it succeeded."""

    stopped: bool = False
    # The arguments of a `Fault`.
    fault: tuple[str, str, str | None] | None = None
    error: Text | None = None
    result: Any = None

    @property
    def has_failed(self) -> bool:
        return bool(self.stopped or self.fault or self.error)

    def unwrap(self) -> Any:
        """Return the result, or raise in this process what ended the task in its own."""
        if self.stopped:
            raise Stopped
        if self.fault:
            raise Fault(*self.fault)
        if self.error:
            raise VoicewrightError(self.error)
        return self.result


def pack_task(task: Task[Any, Any]) -> dict[str, Any]:
    return {"kind": f"{type(task).__module__}:{type(task).__name__}", "fields": task}


def parse_task(packed: dict[str, Any]) -> Task[Any, Any]:
    return parse(pkgutil.resolve_name(packed["kind"]), packed["fields"])


def outcome_of(work: Callable[[], Any]) -> Outcome:
    try:
        return Outcome(result=work())
    except Stopped:
        return Outcome(stopped=True)
    except Exception as error:
        with suppress(OSError):
            traceback.print_exc()
        if fault := fault_of(error):
            return Outcome(fault=(fault.kind, fault.detail, fault.culprit))
        where = f"It happened in {place_of(error)}; a job's log.txt has more."
        return Outcome(error=explain(error, where))
