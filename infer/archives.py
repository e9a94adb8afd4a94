"""Unpack a zip that a user was given, refusing one that would do harm."""

import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from infer.discovery import is_visible
from infer.errors import VoicewrightError

_MOST_MEMBERS = 100_000
# Weights and audio barely compress. Small files may, so the ratio counts only above a size.
_MOST_RATIO, _HARMLESS_BYTES = 100, 200 * 1024**2
_FORBIDDEN = str.maketrans(dict.fromkeys('<>:"|?*' + "".join(map(chr, range(32))), "_"))


def unpack(path: Path, folder: Path, most_bytes: int) -> list[Path]:
    """Each file keeps its name, in a numbered folder of its own. All are checked before any."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = []
            for index, member in enumerate(_checked_members(archive, path, most_bytes)):
                name = PureWindowsPath(member.filename).name.translate(_FORBIDDEN)
                files.append(folder / str(index) / name)
                files[-1].parent.mkdir(parents=True)
                with archive.open(member) as packed, files[-1].open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            return files
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _refusal(path, "is cut short or damaged", "download or copy it again") from error
    except RuntimeError as error:  # Also what zipfile raises for a method that it lacks.
        problem = "has a password, or an unusual compression"
        raise _refusal(path, problem, "unpack it yourself and give the files") from error


def _checked_members(
    archive: zipfile.ZipFile, path: Path, most_bytes: int
) -> list[zipfile.ZipInfo]:
    members, cure = archive.infolist(), "ask its author for the plain files"
    for member in members:
        name = PureWindowsPath(member.filename)
        if name.anchor or ".." in name.parts:
            raise _refusal(path, f"holds a path outside itself ({member.filename[:60]})", cure)
    size = sum(member.file_size for member in members)
    believable = min(most_bytes, max(_HARMLESS_BYTES, _MOST_RATIO * path.stat().st_size))
    if size > believable or len(members) > _MOST_MEMBERS:
        problem = f"would unpack to {size / 1e9:.1f} GB in {len(members)} files, which is too much"
        raise _refusal(path, problem, cure)
    parts = {member: PureWindowsPath(member.filename).parts for member in members}
    return [m for m in members if parts[m] and all(map(is_visible, parts[m])) and not m.is_dir()]


def _refusal(path: Path, problem: str, cure: str) -> VoicewrightError:
    return VoicewrightError(f"“{path.name}” {problem}; {cure}.")
