"""Tell whether this is a Hugging Face Space, and read the limits that hold there."""

import functools
import os

from pydantic import PositiveFloat

from runtime.bundled import reading_config
from runtime.environment import Limits
from runtime.validation import parse_settings


def on_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


@functools.cache
def space_limit(name: str) -> float:
    with reading_config("space") as config:
        return parse_settings(dict[str, PositiveFloat], config)[name]


def space_limits() -> Limits:
    return Limits(
        audio_seconds=60 * space_limit("recordings_minutes"),
        unpacked_bytes=1e6 * space_limit("uploads_mb"),
        hides_paths=True,
        borrows_card=os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"),
    )
