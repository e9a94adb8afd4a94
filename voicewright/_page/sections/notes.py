"""Build the list of a song's notes, in which single ones can be corrected."""

from itertools import groupby

from infer.audio.notes import midi_of, note_name
from infer.lead.report import LISTENING, Note
from infer.options import CoverOptions
from infer.tts.lines import clock
from runtime.files.storage import scratch_folder
from voicewright._api import results
from voicewright._api.conversion.songs import check_song
from voicewright._api.presets import COVER
from voicewright._api.results import Clips
from voicewright._language import _, ngettext
from voicewright._page.controller import Action, Controller, Handler, View
from voicewright._page.sections.edits import PEOPLE
from voicewright._page.sections.job_controls import JobControls
from voicewright._page.tasks import PageTask
from voicewright._page.widgets import markup, plots
from voicewright._wording import describe_song

# So many seconds are shown at once.
_PART_SECONDS = 10
# A note further off than this is marked. A correction can reach so many semitones.
_OFF_CENTS, _REACH = 30, 12


class NotesSection:
    def __init__(self, controller: Controller, controls: JobControls) -> None:
        self.controller, self.controls = controller, controls
        self.place = controller.html(self._draw, "notes")

    def connect(self) -> None:
        """Call this once all of the job's controls are there."""
        actions: dict[str, Handler] = {"find": self._find, "show": _show, "correct": _correct}
        self.controller.answer(self.place, PEOPLE, actions, self.controls.inputs)

    def _draw(self, view: View) -> str:
        applies = self.controls.is_job(COVER)(view) and len(view.clips.paths) == 1
        return _notes(view) if applies else ""

    def _find(self, action: Action) -> None:
        options = self.controls.options(self.controller.view(action.values, action.voice))
        given = options.values_of(["separator", "device", "track"])
        workspace, paths = action.workspace, results.load_clips(action.workspace).paths

        def find(task: PageTask) -> None:
            song, monitor = workspace.results / paths[0], task.monitor()
            with action.host.converting([song], monitor), scratch_folder(workspace.root) as out:
                report = check_song(workspace, song, out=out, on_progress=monitor.report, **given)
                with action.tasks.lock:
                    if results.load_clips(workspace).paths == paths:
                        results.set_people(workspace, report.singers, report)

        if len(paths) == 1 and isinstance(options, CoverOptions):
            action.later(LISTENING, find, queue=PEOPLE)


def corrections_of(clips: Clips) -> dict[float, str | None]:
    """Return the corrections of the notes whose singers are not left alone."""
    notes = dict(enumerate(clips.song.notes if clips.song else ()))
    return {
        (note.start + note.end) / 2: name
        for index, name in clips.corrections.items()
        if (note := notes.get(index)) and (clips.spans or clips.cast.get(note.singer) != "")
    }


def _notes(view: View) -> str:
    if not (song := view.clips.song):
        is_idle = not view.tasks.working(PEOPLE)
        button = markup.button(_("Find the singers and notes"), "find", on=is_idle)
        hint = markup.hint(_("Give each singer their own voice, and correct single notes."))
        return f'<div class="vw-actions">{button}{hint}</div>'
    grouped = groupby(enumerate(song.notes), lambda each: int(each[1].start // _PART_SECONDS))
    parts = {str(number): dict(notes) for number, notes in grouped}
    choices = {"": ngettext("Show {count} note…", "Show {count} notes…", len(song.notes))}
    choices |= {number: _part_title(notes, view.clips) for number, notes in parts.items()}
    shown = parts.get(view.tab.part_of_song, {})
    menu = markup.menu("show", choices, view.tab.part_of_song, _("The notes to show"))
    top = f'<div class="vw-actions">{menu}{markup.hint(describe_song(song))}</div>'
    if not shown:
        return top
    rows = (_note(index, note, view.clips) for index, note in shown.items())
    corrected = [(note, view.clips.corrections.get(index)) for index, note in shown.items()]
    return top + plots.notes(corrected, _OFF_CENTS) + markup.rows(rows)


def _part_title(notes: dict[int, Note], clips: Clips) -> str:
    listed = [*notes.values()]
    return _(
        "{time}: {off} off, {corrected} corrected",
        time=f"{clock(listed[0].start)} – {clock(listed[-1].end)}",
        off=sum(abs(each.cents) > _OFF_CENTS for each in listed),
        corrected=len(notes.keys() & clips.corrections.keys()),
    )


def _note(index: int, note: Note, clips: Clips) -> str:
    time, choices = clock(note.start, 2), {f"{index}=": _("As it is sung")}
    choices |= {f"{index}={name}": name for name in _within_reach(note)}
    chosen = f"{index}={clips.corrections.get(index, '')}"
    menu = markup.menu("correct", choices, chosen, _("The note at {time}", time=time))
    cents = _("{count} cents", count=f"{note.cents:+d}")
    detail = " · ".join([time, _("{count} s", count=f"{note.end - note.start:.2f}"), cents])
    return markup.row(note.name, detail, after=menu, style="off" * (abs(note.cents) > _OFF_CENTS))


def _within_reach(note: Note) -> list[str]:
    """Its own name comes first, since tuning is the usual correction."""
    steps = (each for each in range(_REACH, -_REACH - 1, -1) if each)
    return [note.name, *(note_name(midi_of(note.name) + step) for step in steps)]


def _show(action: Action) -> None:
    action.tab.part_of_song = action.target


def _correct(action: Action) -> None:
    place, _, name = action.target.partition("=")
    with action.tasks.lock:
        song = results.load_clips(action.workspace).song
        for index, note in enumerate(song.notes if song else ()):
            if str(index) == place:
                right = name if name in _within_reach(note) else None
                results.correct_note(action.workspace, index, right)
