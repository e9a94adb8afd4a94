"""Read the vectors in one of RVC's .index files, or build such a file from vectors."""

import io
import math
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from runtime.bundled import qualify
from runtime.messages import Message, VoicewrightError
from runtime.processes.parent import child_environment, python_command

_TIME_LIMIT_SECONDS = 1800
_MAX_BYTES = 4 * 10**9


def read_index(path: Path, width: int) -> NDArray[np.float32]:
    def refusal(problem: str, hint: str) -> VoicewrightError:
        return VoicewrightError(
            "“{name}” {problem}; {hint}, or import the voice without it.",
            name=path.name,
            problem=problem,
            hint=hint,
        )

    if path.stat().st_size > _MAX_BYTES:
        raise refusal(
            Message("is larger than {size} GB", size=_MAX_BYTES // 10**9),
            Message("ask its author for a smaller one"),
        )
    answer = _run_faiss(path.read_bytes(), "read")
    vectors = np.load(io.BytesIO(answer.stdout)) if answer.returncode == 0 else None
    if vectors is None or not np.isfinite(vectors).all():
        problem = Message("is cut short, damaged or not an index")
        raise refusal(problem, Message("download or copy it again"))
    if len(vectors) and vectors.shape[1] != width:
        problem = Message(
            "holds vectors {held} wide, but the voice needs {width}",
            held=vectors.shape[1],
            width=width,
        )
        raise refusal(problem, Message("use the index that was made with this voice"))
    return vectors


def list_count(rows: int) -> int:
    return max(1, min(int(16 * math.sqrt(rows)), rows // 39))


def index_bytes(vectors: NDArray[np.floating]) -> bytes:
    packed = io.BytesIO()
    np.save(packed, vectors)
    answer = _run_faiss(packed.getvalue(), "write", list_count(len(vectors)))
    if answer.returncode:
        cause = (answer.stderr.decode(errors="replace").splitlines() or ["it crashed"])[-1]
        raise VoicewrightError(
            f"faiss could not build the index ({cause}), so nothing was exported; "
            "close other programs and try again."
        )
    return answer.stdout


def _run_faiss(given: bytes, *arguments: object) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        python_command(qualify("infer.exchange.faiss_process"), *arguments),
        input=given,
        capture_output=True,
        env=child_environment(),
        timeout=_TIME_LIMIT_SECONDS,
    )
