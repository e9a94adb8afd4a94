"""Run the student: wav2vec 2.0 at a fifth of its cost, which comes with the program in 8 bits."""

import functools
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from infer.features.encoder import CENTRING, ContentEncoder
from infer.kernels.encoder import Layout, QuantisedEncoder
from infer.voice import EncoderSpec
from runtime.bundled import ASSETS
from runtime.files import tensor_file
from runtime.files.storage import Format
from runtime.messages import VoicewrightError

STUDENT_FORMAT = Format("student", 1, "Install Voicewright again")
STUDENT_FILE = ASSETS / "base" / "student.safetensors"


@dataclass(frozen=True, kw_only=True)
class StudentHeader:
    layout: Layout
    steps: int
    credit: str


class StudentEncoder(ContentEncoder):
    """It runs on the processor, where it takes less time than a card would to start."""

    device, padding = torch.device("cpu"), CENTRING

    def __init__(self, path: Path, threads: int) -> None:
        if not path.is_file():
            raise STUDENT_FORMAT.damaged(path, ": it is missing")
        stored, tensors = tensor_file.read(path, STUDENT_FORMAT)
        layout = STUDENT_FORMAT.build(StudentHeader, stored, path).layout
        self.network = QuantisedEncoder(layout, tensors, threads)
        self.projection = [tensors["head.weight"], tensors["head.bias"]]
        self.width = len(self.projection[0])
        self.fingerprint = f"{tensor_file.stated_checksum(path, STUDENT_FORMAT):08x}"

    def features(self, samples: Tensor) -> Tensor:
        return F.linear(self.network.features(samples), *self.projection)


_load = functools.lru_cache(maxsize=2)(StudentEncoder)


def load_student(spec: EncoderSpec, threads: int | None = None) -> StudentEncoder:
    student = _load(STUDENT_FILE, threads or torch.get_num_threads())
    if spec.fingerprint not in (None, student.fingerprint):
        raise VoicewrightError(
            "This voice was trained with another student encoder than the one in "
            f"“{STUDENT_FILE}”. Use it with the Voicewright that made it."
        )
    return student
