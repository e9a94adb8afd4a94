"""Build the hardware panel: the plan's four choices with their reasons, and the whole wait."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gradio as gr

from infer.options import ConvertOptions
from runtime.environment import current_limits
from runtime.hardware.plan import DEVICE_KINDS
from runtime.hardware.planner import CHOSEN
from runtime.messages import Message, VoicewrightError, sentences
from train.options import PLAN_OPTIONS, TrainOptions
from voicewright._api.hardware import HardwareReport, check_hardware, pretrained_weights
from voicewright._api.selftest import self_test
from voicewright._language import _, translate
from voicewright._page.controller import Action, Context, Controller, View
from voicewright._page.estimate import describe_wait, device_of
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup
from voicewright._page.widgets.fields import AUTO, LATEST, Form, Values, html

_BATCH_SIZES, _CHUNKS = (1, 2, 4, 6, 8, 12, 16, 24, 32), (1, 2, 4, 8, 16, 32)
_TILES = {
    "device": ("Device", DEVICE_KINDS),
    "engine": ("Engine", None),
    "precision": ("Precision", None),
    "batch_size": ("Batch size", _BATCH_SIZES),
}
_MORE = "More settings, the self-test and a report"
_SELF_TEST = Message(
    "It trains a few steps with each engine, converts a clip and checks the result. That takes a "
    "few minutes, downloads up to 600 MB once, and changes no voice."
)
_REPORT: dict[str, Any] = {"lines": 6, "max_lines": 6, "interactive": False, "buttons": ["copy"]}


class HardwareSection:
    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.form = Form(TrainOptions)
        conversion = Form(ConvertOptions)
        is_own = not controller.host.is_public
        with gr.Column(elem_id="hardware", elem_classes="vw-card"):
            self.summary = html("wait", markup.heading("Hardware"))
            with gr.Row(elem_id="tiles"):
                for name, (label, choices) in _TILES.items():
                    with gr.Column(min_width=230, elem_classes="vw-tile"):
                        controller.html(partial(_tile, name, label), f"tile-{name}")
                        self.form.menu(
                            name, label, choices, container=False, info=None, visible=is_own
                        )
            self.retest = self._more(conversion) if is_own else None
        shared = {n: self.form.fields[n] for n in ("device", "backend") if is_own}
        if is_own:
            controller.only_if(is_new, self.form.fields["engine"])
        self.for_training, self.for_conversion = self.form.fields, shared | conversion.fields

    def is_new_full(self, view: View) -> bool:
        """Tell whether training would start a Full voice."""
        engine, report = view.values[self.form.fields["engine"]], view.tab.hardware
        engine = report.plan.engine if engine == AUTO and report else engine
        return is_new(view) and TrainOptions(engine=engine).asks_for_full

    def follow(
        self, page: gr.Blocks, options: Callable[[View], TrainOptions], controls: set[Any]
    ) -> None:
        """Keep the plan and the wait true to the training that `options` would start."""
        controller = self.controller
        controller.show(self.summary, lambda view: _summary(view, options), *controls)

        def check(values: Values, trial: bool, retest: bool = False) -> Iterator[int]:
            view = controller.view(values)
            view.tab.is_trying = trial and not view.host.is_training()
            yield time.time_ns()
            _check(view, options, view.tab.is_trying, retest)
            yield time.time_ns()

        changes = [control.change for control in self.for_training.values()]
        changes.append(controller.signal(lambda view: (view.voice.engine, view.voice.preset)))
        events = [([page.load], partial(check, trial=True)), (changes, partial(check, trial=False))]
        if self.retest:
            events.append(([self.retest.click], partial(check, trial=True, retest=True)))
        for triggers, handler in events:
            inputs = {controller.tab, *controls}
            gr.on(triggers, handler, inputs, controller.wake, concurrency_id="hardware", **LATEST)

    def _more(self, conversion: Form) -> gr.Button:
        controller, form = self.controller, self.form
        with gr.Accordion(_MORE, open=False) as more:
            with gr.Row():
                form.menu("preset", "Size of Full")
                form.menu("backend", "Backend")
                form.menu("gpus", "Graphics cards", range(1, 9))
                conversion.menu("chunk_seconds", "Conversion chunk (s)", _CHUNKS)
            with gr.Row():
                with gr.Column(min_width=280):
                    retest = gr.Button("Try this plan again", size="md")
                    info = "For a bug report. It holds no paths or names."
                    report = gr.Textbox(
                        label="Report", info=info, elem_id="hardware-report", **_REPORT
                    )
                    controller.show(report, lambda v: v.tab.hardware.text if v.tab.hardware else "")
                with gr.Column(min_width=280):
                    self._self_test()
                with gr.Column(min_width=280):
                    self._borrowing()
        folded = [form.fields[name] for name in ("preset", "backend", "gpus")]
        controller.only_if(self.is_new_full, form.fields["preset"])
        controller.fold(more, [*folded, *conversion.fields.values()])
        return retest

    def _self_test(self) -> None:
        fields = {name: self.form.fields[name] for name in ("engine", *PLAN_OPTIONS)}

        def run(action: Action) -> None:
            if action.host.is_training():
                raise VoicewrightError(_("A voice is being trained. Run the self-test after that."))
            options = TrainOptions(
                **self.controller.read(fields, self.controller.view(action.values))
            )
            action.later(_("Starting"), partial(_run_self_test, action, options), queue="selftest")

        def draw(view: View) -> dict[str, Any]:
            is_free = not view.tasks.working("selftest")
            return gr.update(value=_("Run the self-test"), interactive=is_free)

        button = gr.Button("Run the self-test", size="md")
        self.controller.on(button.click, run, "selftest", fields.values())
        self.controller.show(button, draw)
        self.controller.hint(_SELF_TEST)
        self.controller.messages("selftest", None)

    def _borrowing(self) -> None:
        info = "If you have RVC or Applio, its weights save a download."
        folder = gr.Textbox(label="Folder of RVC or Applio", info=info, max_lines=1)

        def borrow(action: Action) -> str:
            # Windows' "Copy as path" adds quotes.
            if not (path := (action.values[folder] or "").strip().strip('"')):
                raise VoicewrightError(_("No folder is given. Paste the path of the install."))
            found = pretrained_weights(action.workspace, borrow_from=path)
            return markup.note(
                _("These are at hand:"), "done", [w.title for w in found if w.folder]
            )

        button = gr.Button("Use its weights", size="md")
        self.controller.on([button.click, folder.submit], borrow, "weights", [folder])
        self.controller.messages("weights", None)


def is_new(view: View) -> bool:
    """Tell whether the voice's engine, sample rate and pitch method can still be chosen."""
    return not view.voice.engine


def _check(view: View, options: Callable[[View], TrainOptions], trial: bool, retest: bool) -> None:
    tab, host = view.tab, view.host
    try:
        chosen = options(view)
    except VoicewrightError:  # The Train button says what is wrong.
        chosen = host.limit_options(TrainOptions())
    if view.voice.engine and not host.is_public:
        chosen = replace(chosen, engine=view.voice.engine, preset=view.voice.preset)
    try:
        if tab.hardware is None:  # The choices need not wait for the trial.
            tab.hardware = check_hardware(host.shared, chosen, trial=False)
        tab.hardware = check_hardware(host.shared, chosen, trial=trial, retest=retest and trial)
        tab.hardware_failure = ""
    except Exception as error:
        tab.hardware_failure = markup.failure(error)
    tab.is_trying = False


def _tile(name: str, label: str, view: View) -> str:
    value, reason = "…", _("Looking at this computer…")
    if report := view.tab.hardware:
        value, reason = str(getattr(report.plan, name)), report.plan.reasons[name]
        if name == "device":
            value, reason = _device(report), sentences(f"{_device_name(report)}.", reason)
        elif name == "engine":
            value = value.title()
            if view.voice.engine:  # A warning that follows the choice stays.
                warning = getattr(reason, "values", {}).get("part1")
                reason = sentences(Message("This voice was started with it."), warning)
        if view.host.is_public and reason == CHOSEN:
            reason = _("This Space trains every voice with it.")
    words = f"<small>{markup.text(_(label))}</small><b>{markup.text(value)}</b>"
    words += markup.hint(translate(reason))
    return f'<div class="vw-choice">{words}</div>'


def _device_name(report: HardwareReport) -> str:
    is_processor = report.plan.device == "cpu"
    return report.machine["host"]["processor"] if is_processor else device_of(report).name


def _device(report: HardwareReport) -> str:
    device, count = device_of(report), len(report.plan.indices)
    cards = _("{count} cards", count=count) if count > 1 else _("Graphics")
    kind = _("Processor") if device.kind == "cpu" else cards
    return f"{kind}, {device.memory_gb:.0f}\xa0GB"


def _summary(view: View, options: Callable[[View], TrainOptions]) -> str:
    report, words = view.tab.hardware, ""
    if report and not (view.voice.is_training or view.voice.is_imported):
        with suppress(VoicewrightError):  # The Train button says what is wrong.
            words = describe_wait(view.host.shared, report, view.voice, options(view))
    if current_limits().borrows_card:
        words += " " + _("Training uses the processor, and conversion borrows a graphics card.")
    problems = report.problems if report else ()
    found = markup.note(_("Problems were found:"), "failed", problems) if problems else ""
    if view.tab.is_trying:
        words = _("Trying a few steps of training, to estimate the time…")
    return markup.heading(_("Hardware"), aside=words) + view.tab.hardware_failure + found


def _run_self_test(action: Context, options: TrainOptions, task: PageTask) -> str:
    report = self_test(action.workspace, options, on_progress=task.monitor().report)
    verdict = _("The self-test passed.") if report.passed else _("The self-test failed.")
    label = markup.text(_("Report"))
    copy = f'<textarea readonly rows="8" aria-label="{label}">{markup.text(report.text)}</textarea>'
    lines = [f"{check.name.title()}: {check.state}. {check.detail}" for check in report.checks]
    return markup.note(verdict, "done" if report.passed else "failed", lines, extra=copy)
