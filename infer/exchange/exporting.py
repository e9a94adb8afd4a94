"""Write a voice to share: as our own file, or as the .pth and .index that RVC and Applio load."""

import io
import re
import unicodedata
import zlib
from dataclasses import asdict
from pathlib import Path

import torch

from infer.engines.full.config import why_not_exportable
from infer.engines.full.voice import FullVoice
from infer.engines.loading import read_voice
from infer.engines.pooling import pooled
from infer.exchange import rvc
from infer.exchange.index import index_bytes, list_count
from infer.voice import VOICE, VoiceHeader
from runtime.files import tensor_file
from runtime.files.storage import scratch_folder
from runtime.files.user_files import with_number, write_beside
from runtime.messages import Notify, VoicewrightError


def export_native(voice_path: Path, out: Path, notify: Notify) -> list[Path]:
    voice = read_voice(voice_path)
    header, tensors = pooled(voice.header, voice.tensors())
    with scratch_folder(voice_path.parent) as scratch:
        tensor_file.write(path := scratch / "voice", VOICE, asdict(header), tensors)
        content = path.read_bytes()
    return write_beside(lambda n: {with_number(out / voice_path.name, n): content}, notify)


def export_rvc(voice_path: Path, name: str, out: Path, notify: Notify) -> list[Path]:
    if reason := why_not_exportable(VoiceHeader.read(voice_path)):
        raise VoicewrightError(
            f"“{name}” cannot work in RVC or Applio, because {reason}; export it as native "
            "instead, or train a Full voice with ContentVec."
        )
    voice, packed = FullVoice.load(voice_path).pooled(), io.BytesIO()
    torch.save(rvc.voice_contents(voice, name), packed)
    rows, version = len(voice.retrieval_vectors), rvc.version_of(voice.config)
    index = index_bytes(voice.retrieval_vectors.numpy()) if rows else None

    def contents(number: int) -> dict[Path, bytes]:
        # RVC finds an index by its voice's name, so both files take the same number.
        stem = f"{_stem(name)}_{number}" if number > 1 else _stem(name)
        files = {out / f"{stem}.pth": packed.getvalue()}
        index_name = f"added_IVF{list_count(rows)}_Flat_nprobe_1_{stem}_{version}.index"
        return files | {out / index_name: index} if index else files

    written = write_beside(contents, notify)
    if not rows:
        notify(f"“{name}” has no retrieval vectors, so there is no .index file.")
    if rows and "trained" in str(out):
        notify(
            "RVC cannot find an index in a folder with “trained” in its path. Move it elsewhere."
        )
    return written


def _stem(name: str) -> str:
    """Return an ASCII name, for faiss on Windows, without "trained" (RVC makes it "added")."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^\w-]+", "_", letters).strip("_").replace("trained", "Trained")
    reserved = re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", stem, re.IGNORECASE)
    if stem == name.replace(" ", "_").replace("trained", "Trained") and not reserved:
        return stem
    # Two names that lose different characters must not share a file.
    return f"{stem or 'voice'}-{zlib.crc32(name.encode(errors='surrogateescape')):08x}"
