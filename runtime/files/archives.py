"""Make a zip, or unpack one that a user was given, refusing one that would do harm."""

import io
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from runtime.environment import current_limits
from runtime.files.user_files import fit_name, is_visible, write_result
from runtime.messages import Message, Notify, UnusableAudio

_MAX_MEMBERS = 100_000
# Weights and audio barely compress. Small files may, so the ratio counts only above a size.
_MAX_RATIO, _HARMLESS_BYTES = 100, 200 * 1024**2
_FORBIDDEN = str.maketrans(dict.fromkeys('<>:"|?*' + "".join(map(chr, range(32))), "_"))


class BadArchive(UnusableAudio):
    def __init__(self, path: Path, problem: str, hint: str) -> None:
        super().__init__(path.name, "bad-archive", problem, hint)


def is_zip(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"
    return False


def pack(
    files: Sequence[Path], wanted: Path, root: Path, taken: Collection[str], notify: Notify
) -> Path:
    """Pack the files by their paths from `root`. Only a zip of the very same files is replaced."""

    def write(path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for file in files:
                name = file.relative_to(root).as_posix()
                archive.write(file, name.encode(errors="replace").decode())
            archive.comment = _checksum(archive)

    return write_result(
        wanted, write, lambda old, new: _checksum_on(old) == _checksum_on(new), taken, notify
    )


def packed(files: Mapping[str, Path]) -> Iterator[bytes]:
    """Yield a zip of the files under those names, piece by piece, so that it takes no room."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, file in files.items():
            member = zipfile.ZipInfo.from_file(file, name.encode(errors="replace").decode())
            with file.open("rb") as source, archive.open(member, "w") as target:
                while block := source.read(1 << 20):
                    target.write(block)
                    yield pipe.drain()
        archive.comment = _checksum(archive)
    yield pipe.drain()


class _Pipe(io.BytesIO):
    """It refuses to seek, so that zipfile never goes back to what has been sent."""

    def seek(self, *place: Any) -> int:
        raise io.UnsupportedOperation

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def drain(self) -> bytes:
        written = self.getvalue()
        self.truncate(super().seek(0))
        return written


def portable(name: str) -> str:
    """Return a file's name without what any disk forbids."""
    return name.translate(_FORBIDDEN).replace("/", "_").replace("\\", "_")


def is_packed_by_us(path: Path) -> bool:
    """Tell whether `pack` made this zip, and nothing in it has changed since."""
    return _checksum_on(path) is not None


def _checksum_on(path: Path) -> bytes | None:
    with suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment if archive.comment == _checksum(archive) else None
    return None


def _checksum(archive: zipfile.ZipFile) -> bytes:
    members = [(each.filename, each.CRC) for each in archive.infolist()]
    return b"Packed by Voicewright %08x" % zlib.crc32(ascii(members).encode())


def unpack(path: Path, folder: Path, max_bytes: int) -> dict[str, Path]:
    """Check a zip, unpack each file into a folder of its own, and return them by path in it."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = {}
            for index, member in enumerate(_check_members(archive, path, max_bytes)):
                given = PureWindowsPath(PureWindowsPath(member.filename).name.translate(_FORBIDDEN))
                name = fit_name(given.stem, given.suffix[:20])
                target = files[member.filename] = folder / str(index) / name
                target.parent.mkdir(parents=True)
                with archive.open(member) as packed, target.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            return files
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        problem = Message("is cut short or damaged")
        raise BadArchive(path, problem, Message("Download or copy it again")) from error
    except RuntimeError as error:  # Also what zipfile raises for a method that it lacks.
        problem = Message("has a password, or an unusual compression")
        raise BadArchive(path, problem, Message("Unpack it yourself and give the files")) from error


def folders_in(member: str) -> list[str]:
    """Return the folders that a zip's member lies in, as names that any disk takes."""
    names = (part.translate(_FORBIDDEN).rstrip(". ") for part in PureWindowsPath(member).parts[:-1])
    return [fit_name(name or "_", "") for name in names]


def _check_members(archive: zipfile.ZipFile, path: Path, max_bytes: int) -> list[zipfile.ZipInfo]:
    members, hint = archive.infolist(), "Ask its author for the plain files"
    for member in members:
        name = PureWindowsPath(member.filename)
        if name.anchor or ".." in name.parts:
            raise BadArchive(path, f"holds a path outside itself ({member.filename[:60]})", hint)
    size = sum(member.file_size for member in members)
    most = min(max_bytes, current_limits().unpacked_bytes)
    believable = min(most, max(_HARMLESS_BYTES, _MAX_RATIO * path.stat().st_size))
    if size > believable or len(members) > _MAX_MEMBERS:
        problem = f"would unpack to {size / 1e9:.1f} GB in {len(members)} files, which is too much"
        raise BadArchive(path, problem, hint)
    parts = {member: PureWindowsPath(member.filename).parts for member in members}
    return [m for m in members if parts[m] and all(map(is_visible, parts[m])) and not m.is_dir()]
