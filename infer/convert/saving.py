"""Save a result in the form that the options ask for, under a name that costs the user nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from infer.audio.read import Origin
from infer.audio.tags import CONVERTED_TAG, is_untouched_result
from infer.audio.waveform import Audio
from infer.audio.write import safe_gain, write_audio
from infer.convert.clip import keeps_form
from infer.convert.video import NotCopied, video_suffix, write_video
from infer.options import ConvertOptions
from runtime.errors import Notify
from runtime.files.leftovers import remove_partials
from runtime.files.outputs import announce, free_path, identity
from runtime.progress import Meter


@dataclass(frozen=True)
class Saving:
    source: Path
    origin: Origin
    options: ConvertOptions
    # The identities of the files that must not be replaced, even if they are ours.
    taken: set[str]
    notify: Notify

    def save(self, result: Audio, wanted: Path, meter: Meter) -> Path:
        """Write the result at or near the wanted path, and return where."""
        options, like = self.options, self.origin if keeps_form(self.options) else None
        if wanted.suffix == ".npy":
            np.save(wanted, (result if like else result.scaled(safe_gain(result))).samples[:])
            return wanted
        if options.keep_folders:
            remove_partials(wanted.parent)
        if options.like_source and self.origin.is_video and not options.preview:
            try:
                video = wanted.with_suffix(video_suffix(self.source))
                return self._put(video, lambda path: self._write_video(path, result, meter))
            except NotCopied:
                self.notify(
                    f"“{self.source.name}” is a kind of video that cannot be copied, so only its "
                    "sound is saved. Export it as MP4, MOV or MKV to get a video back."
                )
        return self.save_as(result, wanted, CONVERTED_TAG, like, meter)

    def save_as(
        self, audio: Audio, wanted: Path, tag: str, like: Origin | None, meter: Meter
    ) -> Path:
        return self._put(wanted, lambda path: write_audio(path, audio, tag, meter, like))

    def _put(self, wanted: Path, write: Callable[[Path], None]) -> Path:
        target = free_path(wanted, is_untouched_result, lambda path: identity(path) in self.taken)
        notices: list[str] = []
        announce(wanted, target, notices.append)
        write(target)
        for notice in notices:  # Only now are they true.
            self.notify(notice)
        return target

    def _write_video(self, path: Path, result: Audio, meter: Meter) -> None:
        if lost := write_video(path, self.source, result, self.origin, meter):
            self.notify(
                f"“{path.name}” lacks {lost} of the source's other tracks, which are of a kind "
                "that cannot be copied. Keep the source if you need them."
            )
