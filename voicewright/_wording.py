"""Put reports into words, for both the command line and the page."""

import re
from collections.abc import Iterator
from datetime import datetime

from infer.audio.notes import note_name
from infer.lead.report import SongReport, listed_times
from infer.speakers.report import Person
from runtime.messages import Progress, duration
from train.dataset.report import DatasetReport
from voicewright._api.cards import VoiceCard
from voicewright._api.conversion.clips import PitchReport
from voicewright._api.history import CheckpointInfo, VersionInfo
from voicewright._api.recordings import RecordingInfo
from voicewright._api.voices import VoiceInfo
from voicewright._language import _, current_language, ngettext, translate


def describe_progress(progress: Progress) -> str:
    parts = [translate(progress.stage)]
    if progress.step:
        parts.append(_("step {step}", step=progress.step))
    if progress.heldout_error is not None:
        parts.append(_("held-out error {error}", error=f"{progress.heldout_error:.3f}"))
    if progress.seconds_left is not None:
        parts.append(_("{time} left", time=lasting(progress.seconds_left)))
    return " · ".join(parts)


def describe_checkpoint(checkpoint: CheckpointInfo) -> str:
    error = checkpoint.heldout_error
    score = "" if error is None else f" · held-out error {error:.3f}"
    return f"Step {checkpoint.step}{score}{' · ★ the voice' if checkpoint.kept else ''}"


def describe_version(version: VersionInfo) -> str:
    step = f"Step {version.step}, with " if version.step else "With "
    return (
        f"{step}{counted(len(version.recordings), 'recording')}. "
        f"It was replaced on {version.replaced_at} by {version.replaced_by}."
    )


def describe_voice(voice: VoiceInfo, kept_step: int | None) -> str:
    facts = [f"{voice.engine.title()}, {voice.sample_rate / 1000:g} kHz"]
    facts += [_("draft")] if voice.is_draft else []
    facts += [_("step {step}", step=kept_step or voice.steps)] if voice.steps else []
    facts += [_("around {hz} Hz", hz=round(voice.median_pitch_hz))] if voice.median_pitch_hz else []
    lacks = [_("trained without CAM++")] if voice.lacks_campplus else []
    return " · ".join([*facts, voice.encoder, *lacks])


def describe_person(person: Person) -> str:
    chosen = " ★ the voice" if person.chosen else ""
    return f"{person.title:<10} {duration(person.seconds):>12}  {person.sample}{chosen}"


def describe_song(report: SongReport) -> str:
    reverb = _("The lead has no reverb.")
    if report.reverb:
        values = {"amount": f"{report.reverb:g}", "seconds": f"{report.reverb_seconds:g}"}
        reverb = _("The lead's reverb is about {amount}, and lasts about {seconds} s.", **values)
    rough = _("It is hard to follow at {times}.", times=listed_times(report.rough))
    return f"{reverb} {rough}" if report.rough else reverb


def card_lines(card: VoiceCard) -> Iterator[str]:
    figure = (
        "" if card.likeness is None else _("Its likeness is {value}.", value=f"{card.likeness:.2f}")
    )
    yield f"{translate(card.verdict)} {figure}".strip()
    if card.author:
        yield _("Author: {author}", author=card.author)
    if card.terms:
        yield _("Terms: {terms}", terms=card.terms)


def lasting(seconds: float, short: bool = False) -> str:
    """Return a duration in the user's language. A short one leaves out "0 s" after minutes."""
    units = {"h": _("{count} h"), "min": _("{count} min"), "s": _("{count} s")}
    words = duration(seconds).removesuffix(" 0 s" if short else "")
    return re.sub(r"(\d+) (\w+)", lambda part: units[part[2]].format(count=part[1]), words)


def describe_time(seconds: float) -> str:
    from babel.dates import format_skeleton  # Late: no command needs it.

    moment = datetime.fromtimestamp(seconds)
    return format_skeleton("MMMd", moment, locale=current_language()) + moment.strftime(", %H:%M")


def describe_removal(recording: RecordingInfo, is_held: bool) -> str:
    words = _("“{name}” is removed, and Voicewright's copy is deleted.", name=recording.name)
    if is_held:
        words = _(
            "“{name}” is removed, and Voicewright keeps its copy, so it can be put back.",
            name=recording.name,
        )
    unchanged = _("The voice keeps what it has learnt from it.")
    return f"{words} {unchanged}" if recording.in_voice and not recording.held_out else words


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def megabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def describe_pitch(report: PitchReport) -> str:
    if not (heard := [hz for hz in report.converted_hz if hz]):
        return _("No speech or singing was found in the clip.")
    return f"{_describe_move(report.semitones)} {_describe_fit(heard, report.voice_hz)}"


def _describe_move(semitones: float) -> str:
    if (size := f"{round(abs(semitones), 1):g}") == "0":
        return _("The pitch stays where it is.")
    distance = ngettext("{size} semitone", "{size} semitones", 1 if size == "1" else 2, size=size)
    if semitones > 0:
        return _("The pitch moves up {distance}.", distance=distance)
    return _("The pitch moves down {distance}.", distance=distance)


def _describe_fit(heard_hz: list[float], voice_hz: tuple[float, float, float] | None) -> str:
    if voice_hz is None:
        return _("This voice's own range is not known.")
    low, high = voice_hz[0], voice_hz[2]
    if low == high:
        return _("The voice's usual pitch is {hz} Hz.", hz=round(low))
    inside = sum(low <= hz <= high for hz in heard_hz) / len(heard_hz)
    return _(
        "Then {share} of it lies in the voice's usual {low} to {high} Hz.",
        share=f"{inside:.0%}",
        low=round(low),
        high=round(high),
    )


def summary_lines(report: DatasetReport) -> Iterator[str]:
    used = [file for file in report.files if file.usable_seconds]
    yield f"{len(used)} of {len(report.files)} files are used: {report.usable_minutes:.1f} minutes."
    if reaches := sorted(file.bandwidth_hz or 0 for file in used):
        yield f"Their sound typically reaches {reaches[len(reaches) // 2] / 1000:.1f} kHz."
    if report.pitch_hz:
        low, median, high = report.pitch_hz
        yield f"The pitch runs from {low:.0f} to {high:.0f} Hz, around {median:.0f} Hz."


def remarks(report: DatasetReport) -> Iterator[str]:
    """Yield a sentence for each flaw or duplicate among the files."""
    for file in report.files:
        yield from file.messages
        if file.duplicate_of:
            yield f"“{file.path.name}” is a copy of “{file.duplicate_of.name}”."


def pitch_bars(report: DatasetReport) -> dict[str, float]:
    """Return each note of the main range by name, lowest first, as a share of the commonest."""
    seconds = report.pitch_seconds
    most = max(seconds.values(), default=0)
    common = [note for note, time in seconds.items() if time > 0.02 * most]
    notes = range(min(common) - 2, max(common) + 3) if common else ()
    return {note_name(note): seconds.get(note, 0) / most for note in notes}
