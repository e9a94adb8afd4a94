"""Open a graph in ONNX Runtime."""

import os
from weakref import WeakSet

import onnxruntime

# A program that has loaded the library before us has missed the variable that turns this off.
onnxruntime.disable_telemetry_events()

# Freeing a session waits for its threads, which a forked process lacks. So that keeps them all.
_open, _inherited = WeakSet[onnxruntime.InferenceSession](), list[onnxruntime.InferenceSession]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_open))


def open_session(model: bytes | str, threads: int) -> onnxruntime.InferenceSession:
    """Open a model's bytes or file on the processor."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Spinning threads would take the cores from torch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A plan of its memory is kept for each length of input, and clips come in every length.
    options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    _open.add(session)
    return session
