"""Turn a class of options into flags, and print results and progress."""

import base64
import inspect
import json
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any, Self, get_args, get_type_hints

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressBar
from typer import BadParameter, Context, Option

from runtime.messages import Monitor, Progress
from runtime.validation import options_of
from voicewright._api.jobs import JobStatus
from voicewright._api.workspace import Callbacks
from voicewright._wording import describe_progress

Function = Callable[..., None]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
VoiceName = Annotated[str, Option(help="The name of a trained voice.")]
_SPELLINGS = {
    "retrieval": ("--retrieval", "--index-rate"),
    "use_pitch": ("--use-pitch/--no-pitch",),
    "median_pitch_hz": ("--median-pitch",),
}
# Typer takes no union of two types and no tuple of any length, so these flags differ.
_TYPES: dict[str, Any] = {"pitch": str, "leave_out": list[str] | None}
_TYPES |= dict.fromkeys(("speaker", "person", "start", "end"), str | None)

_LINE_SECONDS = 10


def number(kind: Callable[[str], float]) -> dict[str, Any]:
    """Return the arguments for a flag whose refusal shows how a number is typed."""

    def parse(typed: str) -> float:
        with suppress(ValueError):
            return kind(typed)
        wanted = "a whole number" if kind is int else "a number such as 0.5"
        raise BadParameter(f"“{typed}” cannot be read. Type {wanted}, without a comma.")

    return {"parser": parse, "metavar": "NUMBER"}


def with_flags(kind: type, *names: str) -> Callable[[Function], Function]:
    """Give a command a flag for each named option, or for all. Those typed arrive in `given`."""
    options, hints = options_of(kind), get_type_hints(kind)

    def flag(name: str) -> inspect.Parameter:
        default = getattr(kind, name)
        plain = (f"--{name.replace('_', '-')}",) if default is False else ()
        typed = _TYPES.get(name, hints[name])
        inner = (*get_args(typed), typed)[0]
        parsing = number(inner) if inner in (int, float) else {}
        declared = Option(*_SPELLINGS.get(name, plain), help=options[name].description, **parsing)
        annotation = Annotated[typed, declared]  # type: ignore[valid-type]
        return _keyword(name, annotation, default=None if default == () else default)

    def decorate(command: Function) -> Function:
        def run(context: Context, **values: Any) -> None:
            flags = {name: values.pop(name) for name in names or options}
            # A flag left at its default must not override a preset, or the demo's own options.
            command(given={n: v for n, v in flags.items() if _was_typed(context, n)}, **values)

        own = inspect.signature(command).parameters.values()
        parameters = [
            _keyword("context", Context),
            *(_keyword(p.name, p.annotation, p.default) for p in own if p.name != "given"),
            *map(flag, names or options),
        ]
        # Typer builds a command from its function's signature.
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        return run

    return decorate


def _was_typed(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _keyword(
    name: str, annotation: Any, default: Any = inspect.Parameter.empty
) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def print_json(result: Any) -> None:
    plain = [asdict(each) for each in result] if isinstance(result, list) else asdict(result)
    print(json.dumps(plain, indent=2, default=_as_text))


def _as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def print_result(result: Any, lines: Iterable[str], as_json: bool) -> None:
    """Print a dataclass, or a list of them, as JSON or else as those lines."""
    if as_json:
        print_json(result)
    else:
        for line in lines:
            print(line)


def stderr_console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class TerminalProgress:
    """Shows progress as a live bar, or as plain lines when standard error is piped."""

    def __init__(self) -> None:
        self._console = stderr_console()
        self._bar = ProgressBar(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=1)
        self._notices_shown = 0
        self._stage_shown = ""
        self._next_line_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    @property
    def monitor(self) -> Monitor:
        return Monitor(report=self.report, notify=self.notify)

    @property
    def callbacks(self) -> Callbacks:
        """Return the keywords with which an API call shows its notices, progress and files."""
        return {"notify": self.notify, "on_progress": self.report, "on_file": print}

    def show(self, status: JobStatus) -> None:
        for notice in status.notices[self._notices_shown :]:
            self.notify(notice)
        self._notices_shown = len(status.notices)
        if status.state in ("done", "stopped"):
            self._console.print(status.message)
        else:
            self.report(status.progress)

    def notify(self, sentence: str) -> None:
        self._console.print(sentence)

    def report(self, progress: Progress, line: str = "") -> None:
        line = line or describe_progress(progress)
        if self._console.is_terminal:
            self._bar.start()
            self._bar.update(self._task, completed=progress.fraction, description=line)
        elif progress.stage != self._stage_shown or time.monotonic() > self._next_line_at:
            self._console.print(line)
            self._stage_shown = progress.stage
            self._next_line_at = time.monotonic() + _LINE_SECONDS
