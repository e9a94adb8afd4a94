"""Put reports into words, for both the command line and the page."""

from collections.abc import Iterator

from infer.audio.notes import note_name
from runtime.progress import Progress, duration
from train.dataset.report import DatasetReport
from voicewright._api.conversion.clips import PitchReport
from voicewright._api.history import CheckpointInfo, VersionInfo
from voicewright._api.recordings import RecordingInfo
from voicewright._api.studio.wait import Wait
from voicewright._api.voices import VoiceInfo


def describe_progress(progress: Progress) -> str:
    parts = [progress.stage]
    if progress.step:
        parts.append(f"step {progress.step}")
    if progress.heldout_error is not None:
        parts.append(f"held-out error {progress.heldout_error:.3f}")
    if progress.seconds_left is not None:
        parts.append(f"{duration(progress.seconds_left)} left")
    return " · ".join(parts)


def describe_checkpoint(checkpoint: CheckpointInfo) -> str:
    error = checkpoint.heldout_error
    score = "" if error is None else f" · held-out error {error:.3f}"
    return f"Step {checkpoint.step}{score}{' · ★ the voice' * checkpoint.kept}"


def describe_version(version: VersionInfo) -> str:
    step = f"Step {version.step}, with " if version.step else "With "
    return (
        f"{step}{counted(len(version.recordings), 'recording')}. "
        f"It was replaced on {version.replaced_at} by {version.replaced_by}."
    )


def describe_voice(voice: VoiceInfo, kept_step: int | None) -> str:
    facts = [f"{voice.engine.title()}, {voice.sample_rate / 1000:g} kHz"]
    facts += [f"step {kept_step or voice.steps}"] * bool(voice.steps)
    facts += [f"around {voice.median_pitch_hz:.0f} Hz"] * bool(voice.median_pitch_hz)
    return " · ".join([*facts, voice.encoder])


def describe_wait(wait: Wait) -> str:
    parts = [f"{roughly(wait.preparing_seconds)} to prepare"]
    if wait.download_megabytes:
        parts.insert(
            0, f"{roughly(wait.download_seconds)} to download {wait.download_megabytes} MB"
        )
    if wait.training_seconds is None:
        return f"It takes {' and '.join(parts)}. Try the plan to learn how long training takes."
    total = wait.download_seconds + wait.preparing_seconds + wait.training_seconds
    start = "With ten minutes of recordings, the" if wait.assumes_recordings else "The"
    return (
        f"{start} wait is about {roughly(total)}: {', '.join(parts)} and "
        f"{roughly(wait.training_seconds)} to train."
    )


def roughly(seconds: float) -> str:
    """Return a duration to the nearest ten seconds, or from 100 seconds on the nearest minute."""
    step = 10 if seconds < 100 else 60
    return duration(max(step, round(seconds / step) * step)).removesuffix(" 0 s")


def describe_removal(recording: RecordingInfo, is_held: bool) -> str:
    audio = "is kept while an earlier version needs it" if is_held else "is deleted"
    voice = " The voice sounds as before until it is trained again." * recording.in_voice
    return f"“{recording.name}” is removed, and Voicewright's copy {audio}.{voice}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def megabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def describe_pitch(report: PitchReport) -> str:
    if not (heard := [hz for hz in report.converted_hz if hz]):
        return "No speech or singing was found in the clip."
    size = round(abs(report.semitones), 1)
    way, unit = "up" if report.semitones > 0 else "down", "semitone" + "s" * (size != 1)
    move = f"The pitch moves {way} {size:g} {unit}." if size else "The pitch stays where it is."
    if report.voice_hz is None:
        return f"{move} This voice's own range is not known."
    low, _, high = report.voice_hz
    if low == high:
        return f"{move} The voice's usual pitch is {low:.0f} Hz."
    inside = sum(low <= hz <= high for hz in heard) / len(heard)
    return f"{move} Then {inside:.0%} of it lies in the voice's usual {low:.0f} to {high:.0f} Hz."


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
