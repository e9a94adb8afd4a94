"""Turn audio into features. Training and conversion both come through here."""

from dataclasses import dataclass

import torch

from infer.audio.loudness import loudness_db
from infer.features.content import ContentEncoder, check_fingerprint, load_encoder
from infer.features.frames import ClipFeatures
from infer.features.pitch import Tracker, classic_tracker, track_pitch
from infer.features.rmvpe import load_rmvpe
from infer.pretrained.store import WeightStore
from infer.voice import EncoderSpec
from runtime.files.rows import Rows
from runtime.progress import UNWATCHED, Meter


@dataclass(frozen=True)
class FeatureExtractor:
    encoder: ContentEncoder
    tracker: Tracker

    def features(self, samples: Rows, meter: Meter = UNWATCHED) -> ClipFeatures:
        """Extract the features of levelled audio on the analysis grid."""
        tracking, encoding = meter.split([1, 12])
        loudness = loudness_db(samples)
        f0_hz, voicing = track_pitch(samples, loudness, self.tracker, tracking)
        return ClipFeatures(
            content=self.encoder.encode(samples, encoding),
            f0_hz=torch.from_numpy(f0_hz),
            voicing=torch.from_numpy(voicing),
            loudness_db=torch.from_numpy(loudness),
        )


def load_extractor(
    centred: bool, encoder: EncoderSpec, pitch_method: str, store: WeightStore, device: torch.device
) -> FeatureExtractor:
    content = load_encoder(folder := store.encoder_folder(encoder.name), encoder, centred, device)
    check_fingerprint(encoder, content.fingerprint, folder)
    if pitch_method == "rmvpe":
        return FeatureExtractor(content, load_rmvpe(store.rmvpe(), device).track)
    return FeatureExtractor(content, classic_tracker(pitch_method))


def unload_models() -> None:
    load_encoder.cache_clear()
    load_rmvpe.cache_clear()
