"""Load a voice's file with the engine that it was made for."""

import functools
from pathlib import Path

from infer.engines.base import LoadedVoice
from infer.engines.compact import blending
from infer.engines.compact.engine import LoadedCompact
from infer.engines.compact.voice import CompactVoice
from infer.engines.full import voice as full
from infer.engines.full.engine import LoadedFull
from infer.options import COMPACT, FULL
from infer.pretrained.store import WeightStore
from infer.voice import Voice, VoiceHeader
from runtime.files.storage import version_of
from runtime.hardware.plan import Plan
from runtime.messages import VoicewrightError

ENGINES: dict[str, type[LoadedVoice]] = {COMPACT: LoadedCompact, FULL: LoadedFull}


def engine_of(path: Path) -> type[LoadedVoice]:
    if (name := VoiceHeader.read(path).engine) not in ENGINES:
        raise VoicewrightError(f"“{path}” needs the engine “{name}”. Update Voicewright to use it.")
    return ENGINES[name]


def read_voice(path: Path) -> Voice:
    return engine_of(path).voice_class.load(path)


def blend(first: Voice, second: Voice, share: float) -> Voice | str:
    """Return a voice between two, or else why there can be none. `share` is the second's."""
    if isinstance(first, CompactVoice) and isinstance(second, CompactVoice):
        return blending.why_not_blendable(first, second) or blending.blend(first, second, share)
    if isinstance(first, full.FullVoice) and isinstance(second, full.FullVoice):
        return full.why_not_blendable(first, second) or full.blend(first, second, share)
    return "one is a Compact voice and the other a Full one"


def load_voice(path: Path, store: WeightStore, plan: Plan) -> LoadedVoice:
    """Put a voice on the plan's device. The networks stay loaded, so the next call is quick."""
    voice = _read_cached(path, version_of(path), plan.device, plan.indices)
    return ENGINES[voice.header.engine](voice, store, plan)


@functools.lru_cache(maxsize=2)
def _read_cached(path: Path, *key: object) -> Voice:
    """Read a voice once per key: its file's version, which training changes, and its device."""
    return read_voice(path)
