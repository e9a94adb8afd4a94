"""Read typed text and subtitles aloud, so that the reading can be converted."""
