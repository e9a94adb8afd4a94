"""Declare options, and check them and stored data against their types, with pydantic."""

import base64
import functools
import json
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Annotated, Any, Self, TypeVar, dataclass_transform, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.dataclasses import dataclass as checked_dataclass

from runtime.messages import Message, VoicewrightError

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
    # Turns what was typed into the value to keep, or raises. It runs after the check of the type.
    parse: Callable[[Any], Any] | None = None

    @property
    def description(self) -> str:
        if self.within:
            return "{} From {} to {}.".format(self.help, *self.within)
        listed = ", ".join(map(str, self.choices or ()))
        return f"{self.help} One of: {listed}." if listed else self.help


def option(default: T, help: str, **limits: Any) -> T:
    """Declare a field of a class of options. `limits` are the other fields of `Option`."""
    least, most = limits.get("within", (None, None))
    return field(
        default=default, metadata={"option": Option(help, **limits), "ge": least, "le": most}
    )


def options_of(kind: Any) -> dict[str, Option]:
    return {each.name: each.metadata["option"] for each in fields(kind)}


@dataclass_transform(frozen_default=True, kw_only_default=True)
def options_class(kind: type[T]) -> type[T]:
    """Make a subclass of `Options` a checked dataclass, whose docstring lists its options."""
    config = ConfigDict(extra="forbid", defer_build=True)
    checked: Any = checked_dataclass(kind, frozen=True, kw_only=True, config=config)
    lines = (f"    {name}: {each.description}" for name, each in options_of(checked).items())
    checked.__doc__ = "\n".join([f"{kind.__doc__}\n", *lines])
    return checked


class Options:
    """This words pydantic's refusals for users, and raises them as `VoicewrightError`."""

    def values_of(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def changed(self) -> list[str]:
        """Return the names of the options that are not at their defaults."""
        return [n for n in options_of(self) if getattr(self, n) != getattr(type(self), n)]

    @field_validator("*", mode="wrap")
    @classmethod
    def _check(cls, value: Any, check: Callable[[Any], Any], info: ValidationInfo) -> Any:
        name = str(info.field_name)
        spec, kind = options_of(cls)[name], get_type_hints(cls)[name]
        label = spec.label or name.replace("_", " ")
        if value is None and getattr(cls, name) is False:
            return False
        if (value := _checked(label, kind, value, spec.within, check)) is None:
            return None
        value = check_choice(label, value, spec.choices) if spec.choices else value
        return spec.parse(value) if spec.parse else value

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_unknown(cls, values: Any, check: Callable[[Any], Self]) -> Self:
        try:
            return check(values)
        except ValidationError as error:
            raise VoicewrightError(f"{first_problem(error)}. Correct or remove it.") from error


def check_value(
    label: str, kind: Any, value: Any, within: tuple[float, float] | None = None
) -> Any:
    """Return the value as that type, or raise. Text is never a number, and a path is text."""
    return _checked(label, kind, value, within, _adapter_for(kind, within).validate_python)


def _checked(
    label: str,
    kind: Any,
    value: Any,
    within: tuple[float, float] | None,
    check: Callable[[Any], Any],
) -> Any:
    kinds = get_args(kind) or [kind]
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    is_text_for_number = isinstance(value, str) and {int, float} & {*kinds} and str not in kinds
    if not is_text_for_number:
        with suppress(ValidationError):
            return check(value)
    shown = f"the text “{value}”" if isinstance(value, str) else value
    limits = " from {} to {}".format(*within) if within else ""
    wanted = _WANTED.get(kinds[0], "another value")
    raise VoicewrightError(f"The {label} is {shown}. Give {wanted}{limits}.")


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


def to_json(value: Any, indent: int | None = None) -> str:
    """Return JSON, for dataclasses, messages and arrays too. pydantic's refuses some paths."""
    return json.dumps(_plain(value), indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        value = {"id": value.id, "values": value.values}
    if isinstance(value, np.ndarray):
        value = {
            "shape": value.shape,
            "float32": base64.b64encode(np.ascontiguousarray(value, "<f4").data).decode(),
        }
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, os.PathLike) else value


def _as_array(packed: dict[str, Any]) -> NDArray[np.float32]:
    return np.frombuffer(bytearray(base64.b64decode(packed["float32"])), "<f4").reshape(
        packed["shape"]
    )


# As a field's type, it brings samples to another process.
Array = Annotated[NDArray[np.float32], PlainValidator(_as_array)]


@functools.cache
def _adapter_for(kind: Any, within: tuple[float, float] | None = None) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[kind, Field(ge=within[0], le=within[1])] if within else kind)
