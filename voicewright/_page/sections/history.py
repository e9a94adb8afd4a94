"""Build a voice's history: one list of its weights and recordings, to hear and to go back in."""

from functools import partial

from infer.options import ConvertOptions
from train.project.record import listed
from voicewright._api.history import original_sample
from voicewright._api.timeline import Entry, RecordingsEntry, WeightsEntry, find_entry, go_back
from voicewright._api.training import DEMO_CLIP
from voicewright._language import _, ngettext, translate
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections import playback
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup, plots
from voicewright._wording import describe_time

_AREA = "history"


def add_history(controller: Controller) -> None:
    controller.html(
        _history, "history", _AREA, hear=_hear, own=partial(_hear, own=True), real=_real, use=_use
    )
    controller.messages(_AREA, _message_key)


def _message_key(view: View) -> object:
    return tuple(each.id for each in view.voice.entries if each.in_use), view.voice.is_training


def _history(view: View) -> str:
    voice = view.voice
    if not voice.entries:
        empty = _(
            "Checkpoints appear here as it trains. You can hear each, and keep the one you like."
        )
        return "" if voice.is_imported else markup.rows([], empty)
    spare = [each for each in voice.entries if isinstance(each, WeightsEntry) and each.is_spare]
    shown = markup.rows(_row(each, view) for each in voice.entries if each not in spare)
    if spare:
        title = _("Checkpoints that did not beat the voice ({count})", count=len(spare))
        shown += markup.details(title, markup.rows(_row(s, view) for s in spare), voice.is_training)
    if original_sample(view.workspace, voice.name):
        real = markup.play(_("The real voice"), "real", "", _("Play the real voice"))
        shown += f'<div class="vw-actions">{real}</div>'
    return shown


def _row(entry: Entry, view: View) -> str:
    title, after, style = _title(entry), "", ""
    if isinstance(entry, WeightsEntry) and entry.own_sample:
        label = _("Play your clip: {title}", title=title)
        after = markup.play(_("Your clip"), "own", entry.id, label)
    if entry.in_use:
        after += f'<span class="vw-badge">{markup.text(_("In use"))}</span>'
        style = "kept" if isinstance(entry, WeightsEntry) else ""
    else:
        label, is_idle = _("Use this one: {title}", title=title), not view.voice.is_training
        after += markup.button(_("Use this one"), "use", entry.id, label, on=is_idle)
    has_sound = isinstance(entry, WeightsEntry) or bool(entry.recordings)
    hear = markup.play("", "hear", entry.id, _("Play {name}", name=title), on=has_sound)
    return markup.row(title, " · ".join(_details(entry, view)), hear, after, style)


def _title(entry: Entry) -> str:
    if isinstance(entry, RecordingsEntry):
        return ngettext("{count} recording", "{count} recordings", len(entry.recordings))
    return _("Step {step}", step=entry.step)


def _details(entry: Entry, view: View) -> list[str]:
    if isinstance(entry, RecordingsEntry):
        added, removed = (translate(listed(each)) for each in (entry.added, entry.removed))
        details = [_("added {names}", names=added)] if added else []
        return details + ([_("removed {names}", names=removed)] if removed else [])
    details = [_("no comparable score")]
    if entry.error is not None:
        details = [_("error {error}", error=f"{entry.error:.3f}")]
    if entry.version:
        details.append(_("the voice until {time}", time=describe_time(entry.version.time)))
    elif entry.path == view.workspace.voice_path(view.voice.name):
        details.append(_("with a newer index"))
    return details


def _hear(action: Action, own: bool = False) -> None:
    workspace, entry = action.workspace, find_entry(action.workspace, action.voice, action.target)
    if isinstance(entry, RecordingsEntry):
        recording = (*entry.added, *entry.recordings)[0]
        path = playback.recording_to_play(workspace, action.voice, recording.id)
        return playback.play(action, path, _("{name}, as training hears it", name=recording.name))
    title = _("Step {step}, your clip", step=entry.step) if own else _title(entry)

    def render(task: PageTask) -> None:
        """Let it say what the latest checkpoints say, so that they can be compared."""
        clip = original_sample(workspace, task.voice.name) or DEMO_CLIP
        options = ConvertOptions(pitch="auto" if clip == DEMO_CLIP else 0)
        with action.host.converting([], monitor := task.monitor()):
            path = playback.conversion_to_play(workspace, entry.path, clip, options, monitor)
        playback.play(action, path, title, picture=plots.spectrogram(path))

    if not (own or entry.sample):
        return action.later(_("Making a sample"), render, queue=_AREA)
    path = playback.sample_to_play(workspace, entry.own_sample if own else entry.sample)
    return playback.play(action, path, title, picture=plots.spectrogram(path))


def _real(action: Action) -> None:
    sample = original_sample(action.workspace, action.voice)
    path = playback.sample_to_play(action.workspace, sample)
    playback.play(action, path, _("The real voice"), picture=plots.spectrogram(path))


def _use(action: Action) -> None:
    def use(task: PageTask) -> str:
        entry = go_back(action.workspace, task.voice.name, action.target)
        words = _("The next training uses these recordings.")
        if isinstance(entry, WeightsEntry):
            words = _("Step {step} is now the voice.", step=entry.step)
        return markup.note(words, "done")

    action.later(_("Going back"), use)
