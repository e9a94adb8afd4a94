"""Cut the student from wav2vec 2.0, and teach it what the base's first layer hears in the whole.

Give it the folders that `python -m train.base` takes. It resumes from WORK.
"""

import argparse
import functools
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE, CONTENT_RATE, FRAMES_PER_CONTENT
from infer.audio.loudness import ACTIVE_DB, loudness_db
from infer.features.content import load_content_encoder
from infer.features.encoder import CENTRING, HOP
from infer.features.hubert import load_up_to
from infer.features.student import STUDENT_FILE, STUDENT_FORMAT, StudentEncoder, StudentHeader
from infer.kernels.encoder import fold_norm, with_norm
from infer.kernels.quantising import quantise
from infer.pretrained.store import WeightStore
from infer.voice import STUDENT
from runtime.files import tensor_file
from runtime.hardware.plan import BF16, DEVICE_KINDS, FP32, Plan
from train.base.network import fit
from train.base.pruning import least_squares, pruned
from train.base.takes import CREDIT, Person, find_people
from train.engines.compact.base import first_layer, read_base_header
from train.engines.compact.engine import BASE_FILE
from train.engines.protocol import BASE, read_part
from train.loop.compute import Compute

_SECONDS, _LONG_SECONDS, _HELD_OUT_EVERY = 35, 600, 40
# The teacher draws on seconds of context, which a shorter crop would leave to guesswork.
_CROP_FRAMES, _BATCH_SIZE, _PRUNING_CROPS = 6 * CONTENT_RATE, 2, 200
# The share of its own size by which a step moves each tensor.
_LEARNING_RATE = 3e-3
# So often a frame hears only the past and its own chunk, which is what a stream gives it.
_STREAMED_SHARE, _CHUNK_FRAMES = 0.5, (5, 10)


@dataclass(frozen=True)
class Lesson:
    audio: Tensor
    # What the base hears, without its mean.
    content: Tensor

    def crop(self) -> tuple[Tensor, Tensor, Tensor]:
        """Draw padded samples, all the samples that set their first norm, and their content."""
        start = int(torch.randint(len(self.content) - _CROP_FRAMES + 1, ()))
        near = self.audio[max(0, start - _CROP_FRAMES // 2) * HOP :][: 2 * _CROP_FRAMES * HOP]
        samples = F.pad(self.audio, CENTRING)[start * HOP :][: _CROP_FRAMES * HOP + sum(CENTRING)]
        return samples.float(), near.float(), self.content[start:][:_CROP_FRAMES].float()


def prepare_lessons(people: list[Person], work: Path, device: torch.device) -> list[Lesson]:
    heard, spec = first_layer(BASE_FILE), read_base_header(BASE_FILE).encoder
    store = WeightStore(work / "models")
    teacher = functools.partial(load_content_encoder, spec, True, store, device)
    paths = [work / "lessons" / f"{person.name}.safetensors" for person in people]
    for person, path in zip(people, paths, strict=True):
        if not path.exists():
            audio = person.speech(ANALYSIS_RATE, _LONG_SECONDS if person.is_full_band else _SECONDS)
            audio = audio[: len(audio) // HOP * HOP]
            content = torch.from_numpy(teacher().encode(audio)[:]).float() @ heard.T
            active = torch.from_numpy(loudness_db(audio)[::FRAMES_PER_CONTENT] > ACTIVE_DB)
            content -= content[active].mean(dim=0)
            made = {"audio": torch.from_numpy(audio).half(), "content": content.half()}
            tensor_file.write(path, BASE, {}, made)
    lessons = (Lesson(**read_part(path)) for path in paths)
    return [each for each in lessons if len(each.content) >= _CROP_FRAMES]


class Student(nn.Module):
    """This is the student as it learns, before it is quantised."""

    def __init__(self, teacher: Any, lessons: list[Lesson]) -> None:
        super().__init__()
        chosen = (lessons[index] for index in torch.randint(len(lessons), (_PRUNING_CROPS,)))
        samples, near, wanted = zip(*(each.crop() for each in chosen), strict=True)
        self.model: Any = pruned(teacher, torch.stack(samples)).requires_grad_(True)
        with torch.no_grad():
            hidden = torch.cat(
                [self.hear(each[None], (own,)) for each, own in zip(samples, near, strict=True)]
            )
            fitted = least_squares(F.pad(hidden, (0, 1), value=1), torch.stack(wanted))
        self.head = nn.Linear(hidden.shape[2], len(fitted))
        self.head.load_state_dict({"weight": fitted[:, :-1], "bias": fitted[:, -1]})

    def hear(self, samples: Tensor, near: tuple[Tensor, ...], chunk: int = _CROP_FRAMES) -> Tensor:
        """Return the last layer's output. No frame hears anything beyond the end of its chunk."""
        frames, encoder = self._frames(samples, near), self.model.encoder
        length, conv = frames.shape[1], encoder.pos_conv_embed.conv
        reach = conv.padding[0]
        pieces = F.pad(frames, (0, 0, reach, -length % chunk)).unfold(1, reach + chunk, chunk)
        padded = F.pad(pieces.flatten(0, 1), (0, reach - 1))
        around = F.conv1d(padded, conv.weight, conv.bias, groups=conv.groups)
        around = around.mT.reshape(len(frames), -1, frames.shape[2])[:, :length]
        hidden = encoder.layer_norm(frames + F.gelu(around))
        chunks = torch.arange(length, device=frames.device) // chunk
        mask = (chunks[:, None] >= chunks).float().log()[None, None]
        for layer in encoder.layers:
            hidden = layer.layer_norm(hidden + layer.attention(hidden, attention_mask=mask)[0])
            hidden = layer.final_layer_norm(hidden + layer.feed_forward(hidden))
        return hidden

    def _frames(self, samples: Tensor, near: tuple[Tensor, ...]) -> Tensor:
        first, *later = self.model.feature_extractor.conv_layers
        shape, heard = (first.conv.kernel_size[0], first.conv.stride[0]), []
        for own, around in zip(samples, near, strict=True):
            windows = around.unfold(0, *shape).double()
            folded = fold_norm(with_norm(first), windows.mean(dim=0), windows.T.cov(correction=0))
            with torch.autocast(own.device.type, enabled=False):  # It would round the samples.
                heard.append(F.linear(own.unfold(0, *shape), *folded))
        # As an image with its channels last, it is convolved without a copy.
        hidden = F.gelu(torch.stack(heard)).mT[:, :, None]
        for layer in later:
            hidden = F.gelu(
                F.conv2d(hidden, layer.conv.weight[:, :, None], None, (1, *layer.conv.stride))
            )
        return self.model.feature_projection(hidden[:, :, 0].mT)[0]

    def save(self, path: Path, steps: int) -> None:
        layout, tensors = quantise(self.cpu().model, STUDENT.layers)
        tensors |= tensor_file.nest("head", self.head.state_dict())
        tensors["positions"] = tensors["positions"].half()
        credit = f"{CREDIT}, starting from wav2vec 2.0 (© Meta, Apache 2.0)"
        header = StudentHeader(layout=layout, steps=steps, credit=credit)
        tensor_file.write(path, STUDENT_FORMAT, asdict(header), tensors)


def teach(
    student: Student, lessons: list[Lesson], steps: int, checkpoint: Path, compute: Compute
) -> None:
    device = compute.device
    chances = torch.tensor([len(each.content) ** 0.7 for each in lessons])
    variance = float(torch.cat([each.content[::20] for each in lessons]).float().var())

    def losses(_: float) -> Tensor:
        crops = (lessons[n].crop() for n in chances.multinomial(_BATCH_SIZE, replacement=True))
        samples, near, wanted = zip(*([t.to(device) for t in each] for each in crops), strict=True)
        is_streamed = torch.rand(()) < _STREAMED_SHARE
        chunk = int(torch.randint(*_CHUNK_FRAMES, ())) if is_streamed else _CROP_FRAMES
        with compute.autocast():
            made = student.head(student.hear(torch.stack(samples), near, chunk))
        return F.mse_loss(made.float(), torch.stack(wanted))[None] / variance

    fit(student.to(device), losses, steps, _LEARNING_RATE, checkpoint, relative=True)


def missed_share(student: StudentEncoder, lessons: list[Lesson]) -> float:
    """Return the share of the teacher's variance that the student misses."""
    made = (torch.from_numpy(student.encode(each.audio.float().numpy())[:]) for each in lessons)
    errors = [(own - each.content).float() for own, each in zip(made, lessons, strict=True)]
    missed = torch.cat([each - each.mean(dim=0) for each in errors])
    return float(missed.var() / torch.cat([each.content for each in lessons]).float().var())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.base.student", description=__doc__)
    parser.add_argument("speech", type=Path, help="the folder with the corpora")
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=4500)
    parser.add_argument("--device", choices=DEVICE_KINDS, default="cpu")
    parser.add_argument("--precision", choices=(FP32, BF16), default=FP32)
    parser.add_argument("--out", type=Path, default=STUDENT_FILE)
    given = parser.parse_args(arguments)
    compute = Compute.of(Plan(device=given.device, precision=given.precision))
    lessons = prepare_lessons(find_people(given.speech), given.work, compute.device)
    held = lessons[::_HELD_OUT_EVERY]
    del lessons[::_HELD_OUT_EVERY]
    folder = WeightStore(given.work / "models").encoder_folder(
        read_base_header(BASE_FILE).encoder.name
    )
    torch.manual_seed(0)
    student = Student(load_up_to(max(STUDENT.layers), folder), lessons)
    teach(student, lessons, given.steps, given.work / "student.safetensors", compute)
    student.save(given.out, given.steps)
    missed = missed_share(StudentEncoder(given.out, torch.get_num_threads()), held)
    print(f"The student misses {missed:.0%} of what the base hears in held-out speech.")


if __name__ == "__main__":
    main()
