"""Tell which recordings are whose, in a voice whose speakers are subfolders."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from runtime.messages import VoicewrightError
from train.project.record import Project, Recording

_MOST_SPEAKERS = 1000
_LAYOUT = "Give a folder or a zip that holds one subfolder for each speaker"


def speakers_in(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """Return the names of the folders at which the recordings' paths part."""
    folders = [PurePath(each.source).parent.parts for each in recordings]
    shared = len([*takewhile(lambda names: len({*names}) == 1, zip(*folders, strict=False))])
    for recording, parts in zip(recordings, folders, strict=True):
        if not parts[shared:]:
            raise VoicewrightError(f"“{recording.name}” is in no speaker's folder. {_LAYOUT}.")
    if len(names := sorted({parts[shared] for parts in folders})) > _MOST_SPEAKERS:
        raise VoicewrightError(
            f"A voice has at most {_MOST_SPEAKERS} speakers. Give fewer folders."
        )
    return tuple(names)


def by_speaker(project: Project) -> dict[str, list[Recording]]:
    """Return each speaker's recordings in the order of their rows. A lone speaker's name is ""."""
    if not project.speakers:
        return {"": list(project.recordings)} if project.recordings else {}
    groups: dict[str, list[Recording]] = {name: [] for name in project.speakers}
    for recording in project.recordings:
        folders = reversed(PurePath(recording.source).parent.parts)
        if (name := next((each for each in folders if each in groups), None)) is None:
            raise VoicewrightError(
                f"“{recording.name}” is in the folder of none of this voice's speakers, which are "
                f"fixed: {', '.join(groups)}. Move it into one, or train under a new name."
            )
        groups[name].append(recording)
    return {name: own for name, own in groups.items() if own}


def rows_of(project: Project) -> dict[str, int]:
    """Return the speaker's row for each recording's digest, or nothing for a lone speaker."""
    groups = by_speaker(project)
    for name in project.speakers:
        if not any(each.seconds for each in groups.get(name, ())):
            raise VoicewrightError(
                f"The speaker “{name}” has no recordings. Add some in a folder of that name."
            )
    return {each.digest: row for row, name in enumerate(project.speakers) for each in groups[name]}
