"""Lay out the page, give it its look, and show it to each visitor in their own language."""

import json
import math
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from voicewright._language import (
    ENGLISH,
    LANGUAGES,
    SOURCES,
    _,
    current_language,
    language_of,
    translate,
    translations,
)
from voicewright._page.controller import Action, Controller, View
from voicewright._page.host import Host, too_large
from voicewright._page.sections.conversion import ConversionSection
from voicewright._page.sections.hardware import HardwareSection
from voicewright._page.sections.library import LibrarySection
from voicewright._page.sections.live import LiveSection
from voicewright._page.sections.playback import add_player
from voicewright._page.sections.recordings import RecordingsSection
from voicewright._page.sections.title import TitleSection
from voicewright._page.sections.training import TrainingSection
from voicewright._page.widgets import markup

_HERE = Path(__file__).parent


def build_page(host: Host) -> gr.Blocks:
    SOURCES[:] = [_language_of_request]
    for code in LANGUAGES:
        translations(code)  # A broken catalogue is reported now, and not to a visitor.
    with gr.Blocks(title="Voicewright", analytics_enabled=False, fill_width=True) as page:
        controller = Controller(host)
        controller.fixed(masthead, "masthead")
        if host.is_public:
            _add_notice(controller)
        hardware = HardwareSection(controller)
        with gr.Row(elem_id="desk"):
            with gr.Column(scale=0, min_width=250, elem_id="library", elem_classes="vw-card"):
                library = LibrarySection(controller)
            with gr.Column(min_width=300):
                title = TitleSection(controller)
                with gr.Row(elem_id="steps"):
                    with gr.Column(min_width=340, elem_id="recordings", elem_classes="vw-card"):
                        RecordingsSection(controller, title)
                    with gr.Column(min_width=340, elem_id="training", elem_classes="vw-card"):
                        training = TrainingSection(controller, title, hardware)
                with gr.Column(elem_id="convert", elem_classes="vw-card"):
                    conversion = ConversionSection(controller, hardware.for_conversion)
                with gr.Column(elem_id="live", elem_classes="vw-card"):
                    LiveSection(controller, conversion.controls)
        add_player(controller)
        hardware.follow(page, training.options, training.controls)
        library.offer_demo(training.minutes)
        controller.html(_for_scripts, "for-scripts")
        controller.follow(page)
        for event in page.fns.values():
            event.api_visibility = "private"
    return page


def look() -> dict[str, Any]:
    """Return the options of Gradio's `launch` that give the page its look."""
    theme = gr.themes.Base(
        primary_hue="teal",
        secondary_hue="teal",
        neutral_hue="stone",
        radius_size="md",
        font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700)), "system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(
        body_background_fill="#f5f2ec",
        body_background_fill_dark="#141312",
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_400",
        block_background_fill_dark="*neutral_900",
        block_info_text_color="*body_text_color_subdued",
        block_label_text_color="*body_text_color_subdued",
        block_label_text_color_dark="*body_text_color_subdued",
        block_title_text_color="*body_text_color",
        border_color_primary_dark="#35312e",
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_dark="*primary_400",
        button_primary_background_fill_hover="*primary_800",
        button_primary_background_fill_hover_dark="*primary_300",
        button_primary_text_color_dark="*neutral_950",
        button_primary_text_color_hover_dark="*neutral_950",
        button_secondary_background_fill="*neutral_100",
        button_secondary_background_fill_dark="*neutral_800",
        button_large_text_size="*text_lg",
        checkbox_border_color="*neutral_500",
        checkbox_border_color_dark="*neutral_400",
        input_background_fill_dark="*neutral_800",
        input_placeholder_color="*neutral_600",
        input_placeholder_color_dark="*neutral_400",
        layout_gap="12px",
    )
    script = "".join((_HERE / name).read_text("utf-8") for name in ("page.js", "live.js"))
    return {"theme": theme, "css_paths": _HERE / "style.css", "head": f"<script>{script}</script>"}


def _add_notice(controller: Controller) -> None:
    def make_room(action: Action) -> str:
        action.host.make_room()
        return markup.note(_("Your uploads, clips and results are deleted."), "done")

    def ask(action: Action) -> str:
        words = _("Delete your uploads, clips and results? Your voices and their recordings stay.")
        return markup.question(words, _("Delete them"), "confirm")

    def notice(view: View) -> str:
        return markup.note(view.host.notice(), extra=markup.button(_("Make room…"), "ask"))

    controller.html(notice, "host-notice", "room", ask=ask)
    controller.messages("room", lambda view: len(view.voices), confirm=make_room)


def _for_scripts(view: View) -> str:
    """Give page.js and live.js their ticket, and the words that they share."""
    most = view.host.file_megabytes
    words = {
        "refused": _("The microphone cannot be used. Plug one in, and allow this page to use it."),
        "insecure": _("A browser gives the microphone only to localhost, or to an https address."),
        "closed": _("Voicewright does not answer. Start it again if it is closed, and reload."),
        "large": translate(too_large("{name}", most)),
    }
    given = {"ticket": view.ticket.secret, "bytes": 1e6 * most if most < math.inf else None}
    return f'<div data-page="{markup.text(json.dumps(given | {"words": words}))}"></div>'


def masthead() -> str:
    own = current_language()
    choices = "".join(
        f'<option value="{code}"{" selected" if code == own else ""}>{name}</option>'
        for code, name in LANGUAGES.items()
    )
    label = markup.text(_("Language"))
    slogan = _("Turn recordings into a voice, then speak or sing in it.")
    credit = "" if own == ENGLISH else _("This page was translated by a language model.")
    return (
        '<header class="vw-masthead"><svg viewBox="0 0 28 24" aria-hidden="true">'
        '<path d="M2 10v4M8 5v14M14 2v20M20 7v10M26 11v2"/></svg><h1>Voicewright</h1>'
        f"<p>{markup.text(slogan)}</p><small>{markup.text(credit)}</small>"
        f'<select id="language" aria-label="{label}">{choices}</select></header>'
    )


def _language_of_request() -> str:
    request = LocalContext.request.get(None)
    return language_of(request.request) if request and request.request else ENGLISH
