"""Check options and stored data against the types of their dataclasses, with pydantic."""

import functools
import json
import os
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from runtime.errors import VoicewrightError

T = TypeVar("T")
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Option:
    """An option has this help text and these limits in the API, the command line and the page."""

    help: str
    within: tuple[float, float] | None = None
    choices: Collection[Any] | None = None
    # What a message calls it, if not by its own name.
    label: str | None = None

    @property
    def description(self) -> str:
        if self.within:
            return "{} From {} to {}.".format(self.help, *self.within)
        listed = ", ".join(map(str, self.choices or ()))
        return f"{self.help} One of: {listed}." if listed else self.help


def option(default: T, help: str, **limits: Any) -> T:
    """Declare a field of a class of options. `limits` are the other fields of `Option`."""
    return field(default=default, metadata={"option": Option(help, **limits)})


def option_like(kind: Any, name: str) -> Any:
    """Declare a field with the default, the help and the limits that it has in another class."""
    return field(default=getattr(kind, name), metadata={"option": options_of(kind)[name]})


def options_of(kind: Any) -> dict[str, Option]:
    return {each.name: each.metadata["option"] for each in fields(kind)}


def document_options(kind: type[T]) -> type[T]:
    """Add each option's description to the docstring of its class."""
    lines = (f"    {name}: {each.description}" for name, each in options_of(kind).items())
    kind.__doc__ = "\n".join([f"{kind.__doc__}\n", *lines])
    return kind


def check_options(options: Any) -> None:
    """Give each field of a frozen dataclass its own type, or say what is wrong with it."""
    hints = get_type_hints(type(options))
    for each in fields(options):
        value, spec = getattr(options, each.name), each.metadata["option"]
        if value is each.default:
            continue
        if value is None and each.default is False:
            value = False
        label = spec.label or each.name.replace("_", " ")
        value = check_value(label, hints[each.name], value, spec.within)
        if spec.choices and value is not None:
            value = check_choice(label, value, spec.choices)
        object.__setattr__(options, each.name, value)


def check_value(
    label: str, kind: Any, value: Any, within: tuple[float, float] | None = None
) -> Any:
    """Return the value as that type, or raise. Text is never a number, and a path is text."""
    kinds = get_args(kind) or [kind]
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (isinstance(value, str) and {int, float} & {*kinds} and str not in kinds):
        try:
            return _adapter_for(kind, within).validate_python(value)
        except ValidationError:
            pass
    shown = f"the text “{value}”" if isinstance(value, str) else value
    limits = " from {} to {}".format(*within) if within else ""
    raise VoicewrightError(
        f"The {label} is {shown}. Give {_WANTED.get(kinds[0], 'another value')}{limits}."
        + comma_hint(value)
    )


def comma_hint(typed: object) -> str:
    """Return a sentence to add to a refusal if a number was typed with a comma, or else ""."""
    if isinstance(typed, str) and re.fullmatch(r"\s*[-+]?\d*(,\d+)+(\.\d+)?\s*", typed):
        return " Write it without the comma: 0.5 for a half, and 48000 for thousands."
    return ""


def check_choice(what: str, value: object, choices: Collection[T]) -> T:
    """Return the choice that the value names, whatever its letter case, or raise."""
    for choice in choices:
        if value == choice or (isinstance(value, str) and value.strip().lower() == choice):
            return choice
    listed = ", ".join(map(str, choices))
    raise VoicewrightError(f"“{value}” is not a known {what}. Choose one of: {listed}.")


def first_problem(error: ValidationError) -> str:
    """Say in a clause which value is wrong, and how."""
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        return f"“{name}” is missing"
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"“{name}” is not a setting"
    reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"“{name}” is wrong ({reason})" if name else reason


def parse_settings(kind: type[T], data: Any) -> T:
    """Parse what a person has typed, where an unknown key is a misspelling."""
    return _adapter_for(kind).validate_python(data, extra="forbid")  # type: ignore[arg-type]


def parse(kind: type[T], data: Any) -> T:
    """Build a value of that type from JSON's plain values, or raise a ValueError."""
    return _adapter_for(kind).validate_python(data)  # type: ignore[arg-type]


def to_json(value: Any) -> str:
    """Return JSON, for dataclasses and paths too. pydantic's writer refuses some file names."""
    return json.dumps(value, default=lambda v: str(v) if isinstance(v, os.PathLike) else asdict(v))


@functools.cache
def _adapter_for(kind: Any, within: tuple[float, float] | None = None) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[kind, Field(ge=within[0], le=within[1])] if within else kind)
