"""Build Train: one button that says what it will do, the stages and the curve."""

from functools import partial
from typing import Any

import gradio as gr

from runtime.messages import Message, Progress, VoicewrightError
from train.options import TrainOptions
from train.project.history import ACTIVITIES, FEATURES, INDEX, OWN, SLICES, TRAINING, forget_samples
from voicewright._api.jobs import Job, changing
from voicewright._api.training import start_training
from voicewright._language import _, ngettext, translate
from voicewright._page.controller import Action, Condition, Controller, View
from voicewright._page.estimate import next_budget
from voicewright._page.sections.attachment import Attachment
from voicewright._page.sections.hardware import HardwareSection, is_new
from voicewright._page.sections.history import add_history
from voicewright._page.sections.title import TitleSection
from voicewright._page.tasks import PageTask
from voicewright._page.voice_state import VoiceState
from voicewright._page.widgets import markup, plots
from voicewright._page.widgets.fields import Fields, Form, parse_number
from voicewright._wording import describe_progress, lasting

_AREA, _OPTIONS = "training", "Training options"
_STAGE_HINT = Message("Run one stage alone. It first does what it lacks.")


class TrainingSection:
    def __init__(
        self, controller: Controller, title: TitleSection, hardware: HardwareSection
    ) -> None:
        self.controller, self.title, self.plan = controller, title, hardware.for_training
        controller.heading(Message("Train"), 2)
        with gr.Row(elem_id="train-row"):
            start = gr.Button("Train", variant="primary", scale=3, elem_id="train")
            stop = gr.Button("Stop", visible=False, scale=3, elem_id="stop")
            self.minutes = gr.Textbox(
                label="Minutes", placeholder="Minutes", max_lines=1, container=False, min_width=90
            )
        controller.messages(_AREA, self._message_key)
        controller.html(lambda view: markup.live(_status(view.voice)), "training-status")
        controller.html(_stages, "stages")
        controller.html(lambda view: plots.curves(view.voice.checkpoints), "curves")
        add_history(controller)
        with gr.Accordion(_OPTIONS, open=False) as accordion:
            self.fields = self._expert_controls(hardware.is_new_full)
            controller.hint(_STAGE_HINT)
            with gr.Row():
                alone = {
                    FEATURES: gr.Button("Only the features", size="md"),
                    INDEX: gr.Button("Only the index", size="md"),
                }
        controller.fold(accordion, self.fields.values(), self._file_words)
        self.controls = {self.minutes, *self.plan.values(), *self.fields.values()}
        inputs = [title.name, *self.controls]
        for stage, button in (alone | {TRAINING: start}).items():
            controller.on(button.click, partial(self._train, stage), _AREA, inputs)
        controller.on(stop.click, _stop, _AREA)
        controller.show(start, self._main_button, *self.controls)
        controller.show(stop, _stop_button)

    def options(self, view: View) -> TrainOptions:
        """Return the options of the training that the button would start."""
        given = self.controller.read(self.plan | self.fields, view)
        for each in self.files:
            given |= each.given(view)
        if given.pop("scratch", False):
            given.setdefault("base", "none")
        if given.pop("no_pitch", False):
            given["use_pitch"] = False
        minutes = parse_number(view.values[self.minutes], _("minutes"))
        return view.host.limit_options(TrainOptions(minutes=minutes, add=True, **given))

    def _expert_controls(self, is_new_full: Condition) -> Fields:
        form = Form(TrainOptions)
        with gr.Row():
            form.menu("stop_early", "Stop when it no longer improves", (True, False))
            form.menu("keep", "Checkpoint to keep")
        with gr.Row():
            form.menu("sample_rate", "Sample rate")
            form.menu("pitch_method", "Pitch method")
        controller = self.controller
        controller.only_if(is_new, form.fields["sample_rate"], form.fields["pitch_method"])
        clip = Attachment(
            controller, "sample_clip", "A clip of your own, to hear at each checkpoint"
        )
        controller.html(partial(_own_clip, clip), "own-clip", _AREA, forget=_forget_own_clip)
        self.files = [clip]
        if controller.host.is_public:
            return form.fields
        with gr.Row():
            form.add(gr.Checkbox, "tensorboard", "TensorBoard logs")
            form.fields["scratch"] = gr.Checkbox(label="Full: no base", info="It needs days.")
            form.fields["no_pitch"] = gr.Checkbox(label="Full: no pitch", info="It cannot sing.")
        form.add(gr.Checkbox, "speakers", "A zip's folders are speakers")
        controller.only_if(is_new_full, form.fields["speakers"])
        controller.only_if(is_new_full, form.fields["scratch"], form.fields["no_pitch"])
        with gr.Row():
            self.files += [
                Attachment(controller, "base", "Full: your own base, G", is_new_full),
                Attachment(controller, "base_discriminator", "Its D", is_new_full),
            ]
        return form.fields

    def _file_words(self, view: View) -> list[str]:
        return [words for each in self.files for words in each.words(view)]

    def _main_button(self, view: View) -> dict[str, Any]:
        voice, busy = view.voice, next((v for v in view.voices if v.is_training), None)
        words, is_on = _("Train"), False
        if voice.is_imported:
            words = _("An imported voice cannot be trained")
        elif busy:
            words = _("Wait: “{name}” is being trained", name=busy.name[:20])
        elif view.tasks.working(_AREA, voice.name):
            words = _("Starting…")
        elif not (voice.recordings or voice.waiting):
            words = _("Add recordings to train")
        elif voice.is_undecided and not self.controller.read(self.fields, view).get("speakers"):
            words = _("Choose whose voice it is")
        else:
            words, is_on = self._promise(view), True
        return gr.update(value=words, interactive=is_on, visible=not voice.is_training)

    def _message_key(self, view: View) -> object:
        """Return all that a refusal to train can rest on."""
        typed = tuple(str(view.values[control]) for control in self.controls)
        return typed, len(view.voice.recordings), any(each.is_training for each in view.voices)

    def _promise(self, view: View) -> str:
        voice = view.voice
        try:
            budget = next_budget(view.tab.hardware, voice, self.options(view))
        except VoicewrightError:  # Pressing it says what is wrong.
            return _("Train")
        if budget.last_step is None:
            amount = lasting(budget.seconds_left or 0, short=True)
        else:
            amount = ngettext("{count} step", "{count} steps", budget.last_step - budget.step)
        if budget == voice.budget:
            words = _("Resume for {amount}", amount=amount)
        elif voice.budget:
            words = _("Train for {amount} more", amount=amount)
        else:
            words = _("Train for {amount}", amount=amount)
        if voice.is_trained and (
            new := sum(r.seconds > 0 and not r.in_voice for r in voice.recordings)
        ):
            words += ngettext(", with {count} new recording", ", with {count} new recordings", new)
        return words

    def _train(self, stage: str, action: Action) -> None:
        def start(task: PageTask) -> None:
            with action.host.starting_job():
                start_training(action.workspace, [], task.voice.name, options, stage=stage)

        options = self.options(self.controller.view(action.values, action.voice))
        with action.tasks.lock:
            self.title.settle(action)
            if not (action.tasks.working(_AREA) or Job.running(action.workspace, action.voice)):
                action.later(_("Starting"), start)


def _stop(action: Action) -> None:
    if job := Job.running(action.workspace, action.voice):
        job.ask_to_stop()


def _stop_button(view: View) -> dict[str, Any]:
    voice = view.voice
    words = _("Stopping…") if voice.is_stopping else _("Stop, and keep it")
    return gr.update(value=words, interactive=not voice.is_stopping, visible=voice.is_training)


def _status(voice: VoiceState) -> str:
    if (job := voice.job) is None:
        return ""
    if job.state != "running":
        return markup.note(job.message, job.state, job.notices)
    words = _("Stopping…") if voice.is_stopping else describe_progress(job.progress)
    return markup.note(words, job.state, job.notices, job.progress.fraction)


def _stages(view: View) -> str:
    voice, items = view.voice, []
    if voice.is_imported:
        return markup.rows([], _("It converts as it is. To train, start a new voice."))
    progress = voice.job.progress if voice.job and voice.is_training else Progress(stage="")
    lacking = _("to update") if voice.has_checkpoints else _("not yet")
    titles = {
        SLICES: _("Slices"),
        FEATURES: _("Features"),
        TRAINING: _("Training"),
        INDEX: _("Index"),
    }
    for stage, title in titles.items():
        state, words = (
            ("done", translate(voice.stages[stage])) if stage in voice.stages else ("", lacking)
        )
        if progress.stage == ACTIVITIES[stage]:
            state, words = "running", _("running…")
        shown = f"{markup.text(title)}<small>{markup.text(words)}</small>"
        items.append(f'<li class="{state}">{shown}</li>')
    return f'<ol class="vw-stages">{"".join(items)}</ol>'


def _own_clip(attached: Attachment, view: View) -> str:
    if attached.path(view) or not view.voice.has_own_clip:
        return ""
    words = _("Each checkpoint of this voice converts a clip that you gave earlier.")
    button = markup.button(
        _("Delete that clip and its samples"), "forget", on=not view.voice.is_training
    )
    return markup.note(words, extra=button)


def _forget_own_clip(action: Action) -> None:
    with changing(action.workspace, action.voice) as folder:
        forget_samples(folder, OWN)
