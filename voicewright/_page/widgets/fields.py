"""Build the controls that the sections share, and read their values."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gradio as gr

from runtime.messages import VoicewrightError
from runtime.validation import options_of
from voicewright._language import _

AUTO = "auto"
# The page shows progress in its own words.
QUIET: dict[str, Any] = {"show_progress": "hidden"}
# Of the events that arrive while a handler runs, only the last is answered.
LATEST: dict[str, Any] = {"trigger_mode": "always_last", **QUIET}
Fields = dict[str, Any]
# What Gradio hands to a function whose inputs are a set: each control's value.
Values = Mapping[Any, Any]
_REPORTS_BUTTONS = """element.addEventListener("click", (event) => {
    const pressed = event.target.closest("button[data-action]")?.dataset;
    if (pressed) trigger("click", { action: pressed.action, target_id: pressed.target });
});
element.addEventListener("change", ({ target }) => {
    const action = target.dataset.action;
    if (action) trigger("click", { action, target_id: target.value });
});"""
_WORDS = {AUTO: "Automatic", True: "Yes", False: "No"}


class Form:
    """Builds controls from a class of options, and keeps them in `fields` by option name."""

    def __init__(self, kind: type) -> None:
        self.kind, self.options = kind, options_of(kind)
        self.fields: Fields = {}

    def add(self, control: type, name: str, label: str, *args: Any, **kwargs: Any) -> None:
        """Add a control of that Gradio class, with the option's help under its label."""
        kwargs.setdefault("info", self.options[name].help)
        self.fields[name] = control(*args, label=label, interactive=True, **kwargs)

    def menu(
        self, name: str, label: str, choices: Iterable[object] | None = None, **kwargs: Any
    ) -> None:
        """Add a menu of Automatic and these choices, or else the option's own."""
        others = [each for each in choices or self.options[name].choices or () if each != AUTO]
        offered = menu_choices(others)
        self.add(gr.Dropdown, name, label, offered, value=AUTO, filterable=False, **kwargs)

    def slider(self, name: str, label: str, step: float) -> None:
        within = self.options[name].within
        assert within
        self.add(gr.Slider, name, label, *within, getattr(self.kind, name), step=step)


def _within_limits(slider: gr.Slider, typed: float | None) -> Any:
    """While a slider's box is being typed in, it may be empty or out of range."""
    return slider.value if typed is None else min(slider.maximum, max(slider.minimum, typed))


# Gradio would fail every event that reads such a box. It rebuilds controls from their class, and
# writes a file beside the source of a subclass.
gr.Slider.preprocess = _within_limits


def menu_choices(others: Iterable[Any]) -> list[tuple[str, Any]]:
    def words(choice: Any) -> str:
        return _(_WORDS[choice]) if choice == AUTO or isinstance(choice, bool) else str(choice)

    return [(words(each), each) for each in (AUTO, *others)]


def offering(menu: gr.Dropdown, value: Any) -> list[tuple[str, Any]]:
    """Return a menu's choices with that value among them. The commands take more values."""
    usual = [each for _shown, each in menu.choices if each != AUTO]
    return menu_choices(usual if value in (AUTO, *usual) else [*usual, value])


def html(elem_id: str | None, value: str = "") -> gr.HTML:
    """Add a place for our own markup, whose buttons and menus fire its `click` event."""
    return gr.HTML(value, elem_id=elem_id, js_on_load=_REPORTS_BUTTONS, apply_default_css=False)


def drop_zone(label: str, elem_id: str, several: bool = True) -> gr.File:
    """Add a place to drop files. Its handler takes them and empties it, so it always takes more."""
    count: Any = "multiple" if several else "single"
    return gr.File(label=label, file_count=count, elem_id=elem_id, elem_classes="vw-drop")


def microphone(label: str, elem_id: str) -> gr.Audio:
    return gr.Audio(
        sources=["microphone"],
        type="filepath",
        label=label,
        editable=False,
        buttons=[],
        elem_id=elem_id,
        elem_classes="vw-microphone",
    )


def changed(controls: Iterable[Any], values: Values) -> list[str]:
    """Name the controls that are not at their defaults, with their values."""
    others = (each for each in controls if (values[each] or None) != (each.value or None))
    return [f"{_(each.label)}: {_shown(each, values[each])}" for each in others]


def words_of(control: Any, say: Callable[[str], str]) -> dict[str, Any]:
    """Return a control's properties that hold words, after `say`."""
    names = ["label", "info", "placeholder", *(["value"] if isinstance(control, gr.Button) else [])]
    words: dict[str, Any] = {n: say(text) for n in names if (text := getattr(control, n, None))}
    # A choice that is shown as its own value, such as fp16, is a name.
    choices = getattr(control, "choices", None) or []
    if any(shown != str(value) for shown, value in choices):
        words["choices"] = [(s if s == str(value) else say(s), value) for s, value in choices]
    return words


def read_fields(fields: Fields, values: Values) -> dict[str, Any]:
    """Return the values by option name. Empty and auto ones are left out, to keep the defaults."""
    given = {name: values[control] for name, control in fields.items()}
    return {name: value for name, value in given.items() if value not in (None, "", AUTO)}


def parse_number(text: str | None, unit: str) -> float | None:
    """Parse a text box's number. An empty box gives None, where Gradio's number box gives 0."""
    try:
        return float(text.replace(",", ".")) if text and text.strip() else None
    except ValueError as error:
        problem = _(
            "“{text}” is not a number of {unit}. Type one, or nothing.", text=text, unit=unit
        )
        raise VoicewrightError(problem) from error


def _shown(control: Any, value: Any) -> str:
    if isinstance(value, bool):
        return _(_WORDS[value]).lower()
    named = (_(shown) for shown, each in getattr(control, "choices", ()) if each == value != shown)
    return next(named, str(value))
