"""Build the voice's card: how like the person it is, a sample, and its author and terms."""

from functools import partial
from typing import Any

import gradio as gr

from infer.voice import MAX_AUTHOR, MAX_TERMS, card_of
from runtime.files.storage import scratch_folder
from voicewright._api import cards
from voicewright._language import _, translate
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections import playback
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup
from voicewright._wording import card_lines

_AREA = "card"


def add_card(controller: Controller) -> None:
    with gr.Accordion("The voice's card", open=False, visible=False, elem_id="card-fold") as fold:
        controller.html(_card, "card", _AREA, hear=hear_sample, measure=_measure)
        with gr.Row():
            author = gr.Textbox(
                label="Author", max_lines=1, max_length=MAX_AUTHOR, interactive=True
            )
            terms = gr.Textbox(
                label="Terms",
                placeholder="What others may do with this voice",
                max_length=MAX_TERMS,
                scale=2,
                interactive=True,
            )
        save = gr.Button("Save on the card", size="md")
        controller.messages(_AREA, lambda view: view.voice.name)

    def fill_in(action: Action) -> None:
        def work(task: PageTask) -> str:
            cards.fill_in(
                action.workspace, task.voice.name, action.values[author], action.values[terms]
            )
            return markup.note(_("The card is saved. It travels in the exported file."), "done")

        action.later(_("Saving"), work)

    controller.on(save.click, fill_in, _AREA, [author, terms])
    controller.only_if(lambda view: view.voice.info, fold)
    controller.show(fold, _title)
    for name, box in {"author": author, "terms": terms}.items():
        controller.show(box, partial(_stored, name))


def _stored(name: str, view: View) -> dict[str, Any]:
    """The id changes with the voice, so that what was typed for one is not left for the next."""
    card = view.voice.info and view.voice.info.card
    return gr.update(value=getattr(card, name, ""), elem_classes=[f"vw-of-{hash(view.voice.name)}"])


def _title(view: View) -> dict[str, Any]:
    title, card = _("The voice's card"), view.voice.info and view.voice.info.card
    is_measured = card and card.likeness is not None
    return gr.update(label=f"{title}: {translate(card.verdict)}" if card and is_measured else title)


def _card(view: View) -> str:
    if not (info := view.voice.info):
        return ""
    lines = (
        "".join(f"<p>{markup.text(line)}</p>" for line in card_lines(info.card))
        if info.card
        else ""
    )
    button = markup.button(
        _("Make a sample and measure it"), "measure", on=not view.voice.is_training
    )
    if info.card and info.card.sample:
        button = sample_button()
    return f'<div class="vw-about"><div>{lines}</div><div class="vw-actions">{button}</div></div>'


def sample_button() -> str:
    return markup.play(_("Hear a sample"), "hear", "", "")


def hear_sample(action: Action) -> None:
    workspace = action.workspace
    with scratch_folder(workspace.root) as scratch:
        card = cards.shown(card_of(workspace.existing_voice(action.voice)))
        (stored := scratch / "sample.opus").write_bytes(card.sample)
        path = playback.clip_to_play(workspace, stored)
    playback.play(action, path, _("A sample of “{name}”", name=action.voice))


def _measure(action: Action) -> None:
    def measure(task: PageTask) -> None:
        with action.host.converting([], task.monitor()):
            cards.measure(action.workspace, task.voice.name, task.monitor())

    action.later(_("Making the voice's card"), measure)
