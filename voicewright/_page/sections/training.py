"""Build Train: one button that says what it will do, the stages, the curve and the checkpoints."""

from functools import partial
from typing import Any

import gradio as gr

from runtime.messages import Message, Progress, VoicewrightError
from train.options import TrainOptions
from train.project.history import ACTIVITIES, FEATURES, INDEX, SLICES, TRAINING
from train.project.versions import CHOSEN, REMOVED, TRAINED
from voicewright._api import history
from voicewright._api.history import CheckpointInfo, original_sample, training_history
from voicewright._api.jobs import Job
from voicewright._api.recordings import list_recordings
from voicewright._api.training import start_training
from voicewright._language import _, ngettext, translate
from voicewright._page.controller import Action, Context, Controller, View
from voicewright._page.estimate import next_budget
from voicewright._page.sections import playback
from voicewright._page.sections.hardware import HardwareSection
from voicewright._page.sections.playback import sample_to_play
from voicewright._page.sections.title import TitleSection
from voicewright._page.tasks import PageTask
from voicewright._page.voice_state import VoiceState
from voicewright._page.widgets import markup, plots
from voicewright._page.widgets.fields import Fields, Form, fold, parse_number, read_fields
from voicewright._wording import describe_progress, lasting

_AREA, _OPTIONS = "training", "Training options"
_FILES = ("sample_clip", "base", "base_discriminator")
_STAGE_HINT = Message("Run one stage alone. It first does what it lacks.")


class TrainingSection:
    def __init__(
        self, controller: Controller, title: TitleSection, hardware: HardwareSection
    ) -> None:
        self.title, self.plan = title, hardware.for_training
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
        controller.html(
            _checkpoints,
            "checkpoints",
            "checkpoints",
            hear=_hear,
            own=partial(_hear, own=True),
            use=_use,
            undo=_undo,
        )
        controller.messages("checkpoints", lambda view: (view.voice.info, view.voice.is_training))
        with gr.Accordion(_OPTIONS, open=False) as accordion:
            self.fields = self._expert_controls(controller.host.is_public)
            controller.hint(_STAGE_HINT)
            with gr.Row():
                alone = {
                    FEATURES: gr.Button("Only the features", size="md"),
                    INDEX: gr.Button("Only the index", size="md"),
                }
        fold(_OPTIONS, self.fields.values(), accordion)
        # Gradio checks a file each time that it is an input, so the refresh does without them.
        plain = (control for name, control in self.fields.items() if name not in _FILES)
        self.controls = {self.minutes, *self.plan.values(), *plain}
        inputs = [title.name, *self.controls, *self.fields.values()]
        for stage, button in (alone | {TRAINING: start}).items():
            controller.on(button.click, partial(self._train, stage), _AREA, inputs)
        controller.on(stop.click, _stop, _AREA)
        controller.show(start, self._main_button, *self.controls)
        controller.show(stop, _stop_button)

    def options(self, context: Context) -> TrainOptions:
        """Return the options of the training that the button would start."""
        values = context.values
        fields = {name: c for name, c in (self.plan | self.fields).items() if c in values}
        given = read_fields(fields, values)
        if given.pop("scratch", False):
            given.setdefault("base", "none")
        if given.pop("no_pitch", False):
            given["use_pitch"] = False
        minutes = parse_number(values[self.minutes], _("minutes"))
        return context.host.limit_options(TrainOptions(minutes=minutes, add=True, **given))

    def _expert_controls(self, is_public: bool) -> Fields:
        form = Form(TrainOptions)
        with gr.Row():
            form.menu("stop_early", "Stop when it no longer improves", (True, False))
            form.menu("keep", "Checkpoint to keep")
        with gr.Row():
            form.menu("sample_rate", "Sample rate")
            form.menu("pitch_method", "Pitch method")
        label = "A clip of your own, to hear at each checkpoint"
        form.fields["sample_clip"] = gr.File(
            label=label, elem_id="sample-clip", elem_classes="vw-drop"
        )
        if is_public:
            return form.fields
        with gr.Row():
            form.add(gr.Checkbox, "tensorboard", "TensorBoard logs")
            form.fields["scratch"] = gr.Checkbox(label="Full: no base", info="It needs days.")
            form.fields["no_pitch"] = gr.Checkbox(label="Full: no pitch", info="It cannot sing.")
        with gr.Row():
            form.fields["base"] = gr.File(label="Full: your own base, G", elem_classes="vw-drop")
            form.fields["base_discriminator"] = gr.File(label="Its D", elem_classes="vw-drop")
        return form.fields

    def _main_button(self, view: View) -> dict[str, Any]:
        voice, busy = view.voice, next((v for v in view.voices if v.is_training), None)
        is_adding = bool((task := view.tasks.working("recordings", voice.name)) and not task.yields)
        words, is_on = _("Train"), False
        if voice.is_imported:
            words = _("An imported voice cannot be trained")
        elif busy:
            words = _("Wait: “{name}” is being trained", name=busy.name[:20])
        elif view.tasks.working(_AREA, voice.name):
            words = _("Starting…")
        elif not voice.recordings and not is_adding:
            words = _("Add recordings to train")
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
        if voice.info and (new := sum(not each.in_voice for each in voice.recordings)):
            words += ngettext(", with {count} new recording", ", with {count} new recordings", new)
        return words

    def _train(self, stage: str, action: Action) -> None:
        def start(task: PageTask) -> None:
            with action.host.starting_job():
                start_training(action.workspace, [], task.voice.name, options, stage=stage)

        options = self.options(action)
        with action.tasks.lock:
            self.title.settle(action)
            if not (action.tasks.working(_AREA) or Job.running(action.workspace, action.voice)):
                action.later(_("Training starts once the recordings are in"), start)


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
    empty = _("Checkpoints appear here as it trains. You can hear each, and keep the one you like.")
    waiting = "" if voice.checkpoints else markup.rows([], empty)
    return f'<ol class="vw-stages">{"".join(items)}</ol>{waiting}'


def _checkpoints(view: View) -> str:
    voice, buttons = view.voice, ""
    shown = [each for each in voice.checkpoints if each.sample or each.can_restore or each.kept]
    if any(each.sample for each in shown) and original_sample(view.workspace, voice.name):
        buttons += markup.play(_("The real voice"), "hear", "", _("Play the real voice"))
    if voice.versions:
        undoing = {
            TRAINED: _("Undo the last training"),
            CHOSEN: _("Undo the choice of a checkpoint"),
            REMOVED: _("Undo the removal"),
        }
        words = undoing.get(voice.versions[0].replaced_by, _("Redo"))
        buttons += markup.button(words, "undo", on=not voice.is_training)
    rows = markup.rows(_checkpoint(each, not voice.is_training) for each in reversed(shown))
    return rows + (f'<div class="vw-actions">{buttons}</div>' if buttons else "")


def _checkpoint(checkpoint: CheckpointInfo, is_idle: bool) -> str:
    step, error = str(checkpoint.step), checkpoint.heldout_error
    hear = markup.play(
        "", "hear", step, _("Play step {step}", step=step), on=bool(checkpoint.sample)
    )
    after = ""
    if checkpoint.own_sample:
        after = markup.play(
            _("Your clip"), "own", step, _("Play your clip at step {step}", step=step)
        )
    if checkpoint.kept:
        after += f'<span class="vw-badge">{markup.text(_("In use"))}</span>'
    elif checkpoint.can_restore:
        after += markup.button(
            _("Use this one"), "use", step, _("Use this one: step {step}", step=step), on=is_idle
        )
    details = [] if error is None else [_("error {error}", error=f"{error:.3f}")]
    details += [_("it has no sample any more")] if checkpoint.sample is None else []
    style = "kept" if checkpoint.kept else ""
    return markup.row(_("Step {step}", step=step), " · ".join(details), hear, after, style)


def _hear(action: Action, own: bool = False) -> None:
    history = {str(each.step): each for each in training_history(action.workspace, action.voice)}
    if chosen := history.get(action.target):
        sample, title = chosen.sample, _("Step {step}", step=chosen.step)
        if own:
            sample, title = chosen.own_sample, _("Step {step}, your clip", step=chosen.step)
    else:
        sample, title = original_sample(action.workspace, action.voice), _("The real voice")
    path = sample_to_play(action.workspace, sample)
    playback.play(action, path, title, picture=plots.spectrogram(path))


def _use(action: Action) -> None:
    def use(task: PageTask) -> str:
        history.restore_voice(action.workspace, task.voice.name, step=int(action.target))
        return markup.note(_("Step {step} is now the voice.", step=action.target), "done")

    action.later(_("Changing the voice"), use)


def _undo(action: Action) -> None:
    def undo(task: PageTask) -> str:
        before = {each.id: each.name for each in list_recordings(action.workspace, task.voice.name)}
        history.restore_voice(action.workspace, task.voice.name)
        after = {each.id: each.name for each in list_recordings(action.workspace, task.voice.name)}
        changes = [_("“{name}” is back.", name=n) for key, n in after.items() if key not in before]
        changes += [_("“{name}” is out.", name=n) for key, n in before.items() if key not in after]
        return markup.note(_("The voice is as it was before."), "done", changes)

    action.later(_("Going back"), undo)
