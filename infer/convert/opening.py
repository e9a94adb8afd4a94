"""Open a voice with the encoder and the pitch tracker that it needs."""

import functools
from pathlib import Path

from infer.engines import CENTRES_CONTENT
from infer.engines.protocol import Engine, Voice
from infer.engines.registry import ENGINES, load_voice
from infer.features.extract import load_extractor
from infer.features.pitch import ADD_PYWORLD, is_installed
from infer.options import PITCH_METHODS, ConvertOptions
from infer.pretrained.store import WeightStore
from infer.voice import VoiceHeader
from runtime.errors import VoicewrightError
from runtime.files.storage import version_of
from runtime.hardware.devices import analysis_device
from runtime.hardware.plan import Plan


def open_converter(
    voice_path: Path, options: ConvertOptions, store: WeightStore, plan: Plan
) -> Engine:
    """Return the voice's engine. The networks stay loaded, so the next call is quick."""
    voice = _load_cached(voice_path, version_of(voice_path), plan.device, plan.indices)
    header, engine = voice.header, ENGINES[voice.header.engine]
    header.speaker_row(options.speaker)  # Refuses a wrong speaker before anything is downloaded.
    if options.predict_pitch and not header.config.get("predicts_pitch"):
        raise VoicewrightError(
            "This voice has no pitch predictor; only some so-vits-svc voices do. "
            "Convert without predicting the pitch."
        )
    for sentence in engine.notices(header, options):
        store.monitor.notify(sentence)
    method = pitch_method_for(header, options, store)
    extractor = load_extractor(
        CENTRES_CONTENT[header.engine], header.encoder, method, store, analysis_device(plan)
    )
    if extractor.encoder.width != (needed := header.config["content_width"]):
        raise VoicewrightError(
            f"The encoder {header.encoder.name} gives features {extractor.encoder.width} wide, but "
            f"this voice needs {needed}. Import it again with the encoder that it was trained with."
        )
    return engine(voice, extractor, options, plan)


def pitch_method_for(header: VoiceHeader, options: ConvertOptions, store: WeightStore) -> str:
    """Choose the pitch method. If the voice's own is not installed, fall back and say so."""
    own = header.pitch_method
    if options.pitch_method is None and own and not is_installed(own):
        store.monitor.notify(
            f"This voice's pitch method, {own}, needs pyworld, so {PITCH_METHODS[0]} is used. "
            f"To use its own, {ADD_PYWORLD}."
        )
        return PITCH_METHODS[0]
    return options.pitch_method or own or PITCH_METHODS[0]


@functools.lru_cache(maxsize=2)
def _load_cached(path: Path, *key: object) -> Voice:
    """Load a voice once per key: its file's version, which training changes, and its device."""
    return load_voice(path)
