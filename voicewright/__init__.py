"""Turn a person's recordings into a voice, and convert speech or singing into it.

The names exported here are the whole public API. Every other module is internal.
"""

from voicewright import _shadowing  # noqa: F401 (Its check must run before the imports below.)

# isort: split
from infer.options import ConvertOptions, ImportOptions
from infer.song_options import CoverOptions
from runtime.errors import VoicewrightError
from runtime.hardware.plan import Plan
from runtime.progress import Progress
from train.dataset.report import DatasetReport, FileReport
from train.options import TrainOptions
from voicewright._api.conversion.clips import Converter, PitchReport, check_pitch, convert
from voicewright._api.conversion.live import Stream
from voicewright._api.conversion.songs import SongFiles, cover, separate
from voicewright._api.conversion.speech import ReaderInfo, list_readers, say
from voicewright._api.hardware import (
    HardwareReport,
    WeightsInfo,
    check_hardware,
    pretrained_weights,
)
from voicewright._api.history import (
    CheckpointInfo,
    VersionInfo,
    list_versions,
    restore_voice,
    training_history,
)
from voicewright._api.jobs import JobStatus
from voicewright._api.presets import delete_preset, list_presets, load_preset, save_preset
from voicewright._api.recordings import (
    RecordingInfo,
    add_recordings,
    check,
    list_recordings,
    remove_recording,
    separate_recordings,
)
from voicewright._api.selftest import SelfTestCheck, SelfTestReport, self_test
from voicewright._api.storage import StorageItem, storage
from voicewright._api.training import demo, job_status, start_training, stop_job, train
from voicewright._api.voices import (
    UnfinishedInfo,
    VoiceInfo,
    blend_voices,
    delete_voice,
    export_voice,
    import_voice,
    list_unfinished,
    list_voices,
    rename_voice,
)
from voicewright._api.workspace import Workspace

__all__ = [
    "CheckpointInfo",
    "ConvertOptions",
    "Converter",
    "CoverOptions",
    "DatasetReport",
    "FileReport",
    "HardwareReport",
    "ImportOptions",
    "JobStatus",
    "PitchReport",
    "Plan",
    "Progress",
    "ReaderInfo",
    "RecordingInfo",
    "SelfTestCheck",
    "SelfTestReport",
    "SongFiles",
    "StorageItem",
    "Stream",
    "TrainOptions",
    "UnfinishedInfo",
    "VersionInfo",
    "VoiceInfo",
    "VoicewrightError",
    "WeightsInfo",
    "Workspace",
    "add_recordings",
    "blend_voices",
    "check",
    "check_hardware",
    "check_pitch",
    "convert",
    "cover",
    "delete_preset",
    "delete_voice",
    "demo",
    "export_voice",
    "import_voice",
    "job_status",
    "list_presets",
    "list_readers",
    "list_recordings",
    "list_unfinished",
    "list_versions",
    "list_voices",
    "load_preset",
    "pretrained_weights",
    "remove_recording",
    "rename_voice",
    "restore_voice",
    "save_preset",
    "say",
    "self_test",
    "separate",
    "separate_recordings",
    "start_training",
    "stop_job",
    "storage",
    "train",
    "training_history",
]
