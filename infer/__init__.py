"""This internal package holds all that a finished voice needs, from audio in to audio out."""

import os

# ONNX Runtime reports to Microsoft unless this is set before it loads. Children inherit it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
