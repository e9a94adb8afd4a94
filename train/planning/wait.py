"""Estimate what comes before the training loop: the first downloads, and preparing the audio."""

from infer.pretrained.catalogue import catalogue
from infer.pretrained.store import WeightStore
from train.engines.registry import ENGINES
from train.options import TrainOptions

ASSUMED_MEGABITS = 50
# Two processes start, and load torch and the encoder.
_STARTING_SECONDS = 20
# For each second of audio: the encoder's arithmetic, at the share of the device's speed that it
# reaches, and the pitch tracking and resampling, which stay on the processor.
_ENCODER_GFLOP, _PROCESSOR_SECONDS = 18, 0.03


def download_megabytes(engine: str, options: TrainOptions, store: WeightStore) -> int:
    needed = ENGINES[engine].weights_needed(options)
    return sum(catalogue()[name].megabytes for name in needed if not store.find(name))


def download_seconds(megabytes: int) -> float:
    return 8 * megabytes / ASSUMED_MEGABITS


def preparing_seconds(audio_seconds: float, gflops: float) -> float:
    return _STARTING_SECONDS + audio_seconds * (_ENCODER_GFLOP / gflops + _PROCESSOR_SECONDS)
