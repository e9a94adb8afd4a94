"""Turn a person's recordings into a voice, and convert speech or singing into it.

The names exported here are the whole public API. Every other module is internal.
"""

from voicewright import _shadowing  # Its check must run before the imports below.

# isort: split
from infer.lead.report import Note, SongReport
from infer.options import ConvertOptions, CoverOptions, ImportOptions, Span
from infer.speakers.report import Person, Turn
from runtime.hardware.plan import Plan
from runtime.messages import Progress, VoicewrightError
from train.dataset.report import DatasetReport, FileReport
from train.options import TrainOptions
from voicewright._api.cards import VoiceCard, voice_card
from voicewright._api.conversion.clips import Converter, PitchReport, check_pitch, convert
from voicewright._api.conversion.live import Stream
from voicewright._api.conversion.songs import SongFiles, check_song, cover, separate
from voicewright._api.conversion.speech import ReaderInfo, list_readers, say, say_script
from voicewright._api.drafts import draft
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
from voicewright._api.people import choose_person, find_people
from voicewright._api.presets import delete_preset, list_presets, load_preset, save_preset
from voicewright._api.recordings import (
    RecordingInfo,
    add_recordings,
    check,
    list_recordings,
    put_back_recording,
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

__all__ = [name for name in dir() if not name.startswith("_")]
