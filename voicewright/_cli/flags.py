"""Turn the fields of a class of options into a command's flags."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, get_args, get_type_hints

from typer import BadParameter, Context, Option

from runtime.validation import options_of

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
_TYPES |= dict.fromkeys(("speaker", "start", "end"), str | None)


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
