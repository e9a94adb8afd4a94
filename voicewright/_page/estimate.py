"""Estimate the whole wait for a voice: the first downloads, preparing, and training."""

from dataclasses import replace

from infer.pretrained.catalogue import catalogue
from infer.voice import STUDENT
from runtime.hardware.machine import Device
from runtime.validation import parse
from train.engines.registry import ENGINES, workload_of
from train.loop.budget import Budget
from train.options import TrainOptions
from voicewright._api.hardware import HardwareReport
from voicewright._api.workspace import Workspace
from voicewright._language import _
from voicewright._page.voice_state import VoiceState
from voicewright._wording import lasting

WANTED_SECONDS = 600

ASSUMED_MEGABITS = 50
# Two processes start, and load torch and the encoder.
_STARTING_SECONDS = 15
# For each second of audio: a large encoder's arithmetic, at the share of the device's speed that it
# reaches, and what stays on the processor: pitch tracking, resampling and the student.
_ENCODER_GFLOP, _PROCESSOR_SECONDS = 18, 0.04


def next_budget(report: HardwareReport | None, voice: VoiceState, options: TrainOptions) -> Budget:
    """Return the budget that training would now work through. It may be an unfinished one."""
    engine = voice.engine or options.chosen_engine or (report.plan.engine if report else None)
    preset = voice.preset or options.preset or (report.preset if report else None)
    steps = workload_of(ENGINES[engine].size(preset, None)).steps if engine else None
    return (voice.budget or Budget(seed=0)).with_budget(options.minutes, options.steps, steps)


def describe_wait(
    shared: Workspace, report: HardwareReport, voice: VoiceState, options: TrainOptions
) -> str:
    store, budget = shared.weights(), next_budget(report, voice, options)
    if options.asks_for_full and not (voice.engine or options.preset) and options.base == "auto":
        options = replace(options, preset=report.preset)
    needed = [] if voice.engine else ENGINES[report.plan.engine].weights_needed(options)
    megabytes = sum(catalogue()[name].megabytes for name in needed if not store.find(name))
    training = budget.seconds_left
    if training is None and budget.last_step and report.estimate_steps and report.estimate_seconds:
        step_seconds = report.estimate_seconds / report.estimate_steps
        training = (budget.last_step - budget.step) * step_seconds
    audio_seconds = voice.unprepared_seconds if voice.recordings else WANTED_SECONDS
    per_second, engine = _PROCESSOR_SECONDS, voice.engine or report.plan.engine
    usual = ENGINES[engine].usual_encoder(voice.preset or options.preset)
    encoder = usual if options.encoder == "auto" else options.encoder
    if encoder != STUDENT.name:
        per_second += _ENCODER_GFLOP / device_of(report).gflops
    seconds = _STARTING_SECONDS + audio_seconds * per_second
    preparing = _("{time} to prepare", time=roughly(seconds))
    if megabytes:
        seconds += (downloading := 8 * megabytes / ASSUMED_MEGABITS)
        download = _(
            "{time} to download {megabytes} MB", time=roughly(downloading), megabytes=megabytes
        )
        preparing = _("{download}, {preparing}", download=download, preparing=preparing)
    if training is None:  # A number of steps has no length until a trial has timed one.
        return _(
            "It takes {preparing}. Try the plan to learn how long training takes.",
            preparing=preparing,
        )
    parts = {
        "total": roughly(seconds + training),
        "preparing": preparing,
        "training": roughly(training),
    }
    if voice.recordings:
        return _("The wait is about {total}: {preparing} and {training} to train.", **parts)
    return _(
        "With ten minutes of recordings, the wait is about {total}: {preparing} and "
        "{training} to train.",
        **parts,
    )


def device_of(report: HardwareReport) -> Device:
    """Return the device that the plan uses, or the first of several."""
    devices, plan = parse(list[Device], report.machine["devices"]), report.plan
    return next(d for d in devices if d.kind == plan.device and d.index in plan.indices)


def roughly(seconds: float) -> str:
    """Return a duration to the nearest ten seconds, or from 100 seconds on the nearest minute."""
    step = 10 if seconds < 100 else 60
    return lasting(max(step, round(seconds / step) * step), short=True)
