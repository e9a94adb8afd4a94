"""Build the selected voice's title: its name, the next thing to do, and what acts on all of it."""

import re
from functools import partial

import gradio as gr

from runtime.files.storage import remove
from runtime.messages import VoicewrightError
from voicewright._api.voices import blend_voices, delete_voice, export_voice
from voicewright._api.workspace import tidy_name
from voicewright._language import _
from voicewright._page import voice_state
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections import playback
from voicewright._page.sections.card import add_card
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup
from voicewright._wording import describe_voice

_IS_UNTITLED = re.compile(rf"{voice_state.UNTITLED}( \d+)?")


class TitleSection:
    def __init__(self, controller: Controller) -> None:
        with gr.Row(elem_id="title"):
            self.name = gr.Textbox(
                label="Voice name",
                placeholder="Name this voice",
                max_lines=1,
                container=False,
                min_width=220,
                elem_id="name",
            )
            controller.html(_about, "about", "voice", export=_export, ask=_ask)
        controller.show(self.name, _name_box)
        controller.on([self.name.blur, self.name.submit], self._named, "name", [self.name])
        controller.messages("name", lambda view: view.voice.name)
        controller.messages(
            "voice",
            lambda view: (view.voice.name, view.voice.info, view.workspace.export.exists()),
            delete=_delete,
        )
        add_card(controller)
        self._blending(controller)

    def settle(self, action: Action, must_succeed: bool = False) -> None:
        """See that the action has a voice, under the name that is typed.

        With `must_succeed`, a bad name is only reported, so that it does not cost the recordings.
        """
        typed, workspace = tidy_name(action.values[self.name] or ""), action.workspace
        with action.tasks.lock:
            # Leaving the box and pressing a button are two events, and either may come first.
            name = action.voice or action.tab.selected or ""
            name = action.tasks.current_name(name, workspace.voice_names())
            refusal = None
            try:
                if typed and typed != name:
                    voice_state.check_new_name(workspace, typed, name)
            except VoicewrightError as error:
                if not must_succeed:
                    raise
                typed, refusal = "", markup.failure(error)
            if name not in workspace.voice_names():
                action.host.check_quota()
                voice_state.start_project(
                    workspace,
                    name := typed or voice_state.free_name(workspace, voice_state.UNTITLED),
                )
                action.select(name)
            elif typed and typed not in (name, action.tab.new_name):
                action.tasks.start(name, "name", _("Renaming"), partial(_rename, action, typed))
                action.tab.new_name = typed
            action.voice = name
            action.tasks.say("name", name, refusal)

    def _named(self, action: Action) -> None:
        if tidy_name(action.values[self.name] or ""):
            self.settle(action)

    def _blending(self, controller: Controller) -> None:
        with gr.Accordion("Blend with another voice", open=False, visible=False) as fold:
            with gr.Row():
                info = "One that began from the same base."
                other = gr.Dropdown([], label="Blend with", info=info, interactive=True)
                info = "1 is all of the other voice."
                share = gr.Slider(0, 1, 0.5, step=0.05, label="Its share", info=info)
            button = gr.Button("Make a new voice of the two", size="md")
            controller.messages("blend", lambda view: len(view.voices))

        def blend(action: Action) -> None:
            if not (second := action.values[other]):
                raise VoicewrightError(_("Choose the voice to blend with."))
            action.host.check_quota()
            name = voice_state.free_name(action.workspace, f"{action.voice[:20]} + {second[:20]}")
            blend_voices(action.workspace, action.voice, second, name, share=action.values[share])
            action.select(name)

        controller.on(button.click, blend, "blend", [other, share])
        controller.only_if(_partners, fold)
        controller.show(other, lambda view: gr.update(choices=_partners(view), value=None))


def _partners(view: View) -> list[str]:
    if (own := view.voice.info) is None:
        return []
    return [v.name for v in view.voices if v.info and v.info != own and v.info.engine == own.engine]


def _rename(action: Action, new_name: str, task: PageTask) -> None:
    if (old := task.voice.name) != new_name:
        with action.tasks.lock:
            action.tasks.wait_for_readers(task)
            voice_state.rename_any(action.workspace, old, new_name)
            action.tasks.rename(task.voice, new_name)
        if action.tab.selected == old:
            action.select(new_name)


def _name_box(view: View) -> dict[str, object]:
    """Show the name that waits to be given, so that the old one comes back if it never is."""
    with view.tasks.lock:
        if not view.tasks.working("name"):
            view.tab.new_name = ""
    is_renaming = view.tasks.working("name", view.voice.name)
    name = view.tab.new_name if is_renaming and view.tab.new_name else view.voice.name
    return gr.update(
        value="" if _IS_UNTITLED.fullmatch(name) else name, interactive=not view.voice.is_training
    )


def _about(view: View) -> str:
    voice, buttons = view.voice, ""
    if voice.info:
        buttons = markup.button(
            _("Export"), "export", "native", _("Export the voice, to keep or share")
        )
        if voice_state.fits_rvc(voice.info):
            buttons += markup.button(_("Export for RVC"), "export", "rvc")
    if voice.name:
        buttons += markup.button(
            _("Delete…"), "ask", label=_("Delete this voice"), on=not voice.is_training
        )
    facts = markup.hint(describe_voice(voice.info, voice.kept_step)) if voice.info else ""
    advice = markup.text(markup.told(_next_step(view)))
    words = f'<p class="vw-next" id="next">{advice}</p>{facts}'
    return f'<div class="vw-about"><div>{words}</div><div class="vw-actions">{buttons}</div></div>'


def _next_step(view: View) -> str:
    voice = view.voice
    if voice.problem:
        return voice.problem
    if voice.is_training:
        if voice.info:
            return _("It is learning. You can already convert a clip meanwhile.")
        return _("It is learning. You can close this tab meanwhile.")
    if voice.job and voice.job.state == "failed" and voice.recordings and not voice.is_trained:
        return _("Training failed. The reason is under Train, where you can try again.")
    if voice.is_undecided:
        return _("Next: choose whose voice it is, below.")
    if voice.has_draft:
        return _("This is a draft, which you can try below. Next: press Train, to make it better.")
    if voice.info and (voice.is_imported or not voice.has_changed):
        clips = view.clips
        if clips.paths and any(each.folder == clips.conversion for each in view.conversions):
            return _("Next: listen to the result below, or convert another clip.")
        if clips.paths and not clips.are_used:
            return _("Next: press Convert, below.")
        return _("Next: drop a clip under Convert, below.")
    if voice.recordings or voice.waiting:
        return _("Next: press Train.")
    return _("Next: drop recordings of one person, below.")


def _export(action: Action) -> None:
    def export(task: PageTask) -> str:
        # No quota is checked, because exporting is how a visitor at the limit keeps a voice.
        remove(out := action.workspace.export)  # It takes the place of the one before.
        paths = export_voice(
            action.workspace, task.voice.name, out, format=action.target, notify=task.notices.append
        )
        links = (
            markup.download(_("Download {name}", name=p.name), action.host.url_of(p), p.name)
            for p in paths
        )
        return markup.note(_("The voice is exported."), "done", task.notices, extra="".join(links))

    action.later(_("Exporting"), export, queue="export")


def _ask(action: Action) -> str:
    words = _(
        "Delete “{name}”, with its checkpoints, its earlier versions and any takes that "
        "were recorded here? Your own files stay.",
        name=action.voice,
    )
    return markup.question(words, _("Delete for good"), "delete", action.voice)


def _delete(action: Action) -> None:
    def delete(task: PageTask) -> None:
        with action.tasks.lock:
            action.tasks.wait_for_readers(task)
        delete_voice(action.workspace, task.voice.name)
        action.select(next(iter(action.workspace.voice_names()), ""))

    action.voice = action.target
    playback.stop(action)
    action.later(_("Deleting"), delete)
