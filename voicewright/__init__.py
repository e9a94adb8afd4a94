"""Turn a person's recordings into a voice, and convert speech or singing into it.

The names exported here are the whole public API. Every other module is internal.
"""

from infer.errors import VoicewrightError
from infer.options import ConvertOptions
from train.options import TrainOptions
from train.progress import Progress
from voicewright._api import (
    VoiceInfo,
    convert,
    demo,
    job_status,
    list_voices,
    start_training,
    stop_job,
    train,
)
from voicewright._jobs import JobStatus
from voicewright._workspace import Workspace

__all__ = [
    "ConvertOptions",
    "JobStatus",
    "Progress",
    "TrainOptions",
    "VoiceInfo",
    "VoicewrightError",
    "Workspace",
    "convert",
    "demo",
    "job_status",
    "list_voices",
    "start_training",
    "stop_job",
    "train",
]
