"""Make the synthetic demo recordings with three public-domain Piper voices.

    pip install piper-tts && python tools/make_demo.py

Piper draws random numbers that it does not let us seed, so each run sounds slightly different.
"""

from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice

DEMO = Path(__file__).parents[1] / "assets" / "demo"
PAUSE_SECONDS = 0.3
NAMES = {
    "ljspeech": "en_US-ljspeech-medium",
    "john": "en_US-john-medium",
    "cori": "en_GB-cori-high",
}
CLIP_TEXT = (
    "This clip was spoken by a computer, in a man's voice. After a short wait, you will hear "
    "the very same words, with the same rhythm, in the voice that you have just trained."
)
# Every voice's card has these, converted.
CARD_TEXTS = {
    "john": "This is a sample of the voice. Nobody has ever recorded these words in it.",
    "cori": "A computer read them aloud, and you can judge for yourself how close it comes.",
}


def load_voice(speaker: str) -> PiperVoice:
    language, _, quality = (name := NAMES[speaker]).split("-")
    model = f"en/{language}/{speaker}/{quality}/{name}.onnx"
    return PiperVoice.load(
        hf_hub_download("rhasspy/piper-voices", model),
        hf_hub_download("rhasspy/piper-voices", f"{model}.json"),
    )


def speak(voice: PiperVoice, speaker: str, text: str, path: Path) -> None:
    rate = voice.config.sample_rate
    pause = np.zeros(round(PAUSE_SECONDS * rate), np.float32)
    sentences = [np.append(chunk.audio_float_array, pause) for chunk in voice.synthesize(text)]
    samples = 0.7 * np.concatenate(sentences)
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", rate, 1, "VORBIS", compression_level=0.2) as file:
        file.title = "Synthetic speech"
        file.comment = f"Synthetic: made with the Piper voice {NAMES[speaker]}"
        file.write(samples)
    print(f"{path.name}: {len(samples) / rate:.1f} s")


def main() -> None:
    paragraphs = (DEMO / "sentences.txt").read_text(encoding="utf-8").strip().split("\n\n")
    voice = load_voice("ljspeech")
    for number, paragraph in enumerate(paragraphs, start=1):
        path = DEMO / "synthetic-voice" / f"synthetic-{number}.ogg"
        speak(voice, "ljspeech", paragraph.replace("\n", " "), path)
    speak(load_voice("john"), "john", CLIP_TEXT, DEMO / "synthetic-clip.ogg")
    for number, (speaker, text) in enumerate(CARD_TEXTS.items(), start=1):
        speak(load_voice(speaker), speaker, text, DEMO / "card" / f"reading-{number}.ogg")


if __name__ == "__main__":
    main()
