"""A new Compact voice starts from the base, at any rate and with any encoder."""

import shutil
import tomllib

import pytest
import torch
import transformers

from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.voice import CompactVoice
from infer.features.frames import Features
from infer.features.student import StudentEncoder
from infer.lead import network as lead_network
from infer.speakers.network import DIARISATION, NETWORK_FILE
from infer.voice import STUDENT, EncoderSpec
from runtime.files import tensor_file
from runtime.messages import Monitor
from tests.helpers.support import sung, train_in_process, write_audio
from train.base import __main__ as making
from train.base import diarisation, lead, pruning, student, takes
from train.base import network as fitting
from train.engines.compact import engine
from train.engines.compact.base import read_base_header, start_from
from train.engines.compact.engine import BASE_FILE
from voicewright import Workspace

HEADER = read_base_header(BASE_FILE)


def network_of(workspace, name):
    return CompactVoice.load(workspace.voice_path(name)).network


def from_base(rate=16_000, path=BASE_FILE):
    header = read_base_header(path)
    start_from(path, network := CompactNetwork(header.config, rate), header.encoder)
    return network


def distance(one, other):
    """Return how far apart two networks' inner weights are. Unrelated ones give over 1."""
    first, second = (each.frame_blocks[0].widen.weight.detach() for each in (one, other))
    return float((first - second).norm() / second.norm())


def test_the_shipped_base_is_small_and_credited():
    assert sum(path.stat().st_size for path in engine.BASE_FOLDER.iterdir()) < 62e6
    assert all(word in HEADER.credit for word in ("LibriSpeech", "CC BY 4.0", "speechocean762"))
    assert HEADER.encoder == EncoderSpec(name="wav2vec2", layers=(4, 10))


@pytest.mark.parametrize("rate", [24_000, 48_000])
@torch.no_grad()
def test_the_base_makes_the_same_sound_at_every_rate(rate):
    def spectrum_db(network):
        torch.manual_seed(0)
        content, ones = 3 * torch.randn(1, 1, 192).expand(1, 50, -1), torch.ones(1, 100)
        given = Features(content=content, f0_hz=125 * ones, voicing=ones, loudness_db=0 * ones)
        audio = network.vocoder.crops(network.filters(given), given.f0_hz, ones)
        power = torch.fft.rfft(audio[0], norm="forward").abs().square()[:-1]
        return 10 * power.reshape(-1, 500).sum(dim=1).log10()

    own, other = spectrum_db(from_base()), spectrum_db(from_base(rate))
    assert (own[:14] - other[:14]).abs().mean() < 1
    assert other[-1] < other[:14].max() - 20


def test_a_voice_takes_what_carries_over_unless_it_is_told_not_to(workspace, recordings):
    train_in_process(workspace, recordings, "usual", steps=1)
    train_in_process(workspace, recordings, "other", steps=1, encoder="contentvec")
    train_in_process(workspace, recordings, "bare", steps=1, engine="compact", base="none")
    assert CompactVoice.load(workspace.voice_path("usual")).header.encoder == STUDENT
    assert network_of(workspace, "usual").content_in.weight.equal(torch.eye(192))
    apart = [distance(network_of(workspace, n), from_base()) for n in ("usual", "other", "bare")]
    assert max(apart[:2]) < 0.01 and apart[2] > 0.9


def test_other_sizes_start_from_nothing_and_say_so(workspace, recordings, monkeypatch):
    parse, notices = tomllib.loads, []
    monkeypatch.setattr(
        tomllib, "loads", lambda t: parse(t.replace("channels = 192", "channels = 8"))
    )
    train_in_process(workspace, recordings, "v", Monitor(notify=notices.append), steps=1)
    assert any("not those of the base" in each for each in notices)


def test_a_new_voice_needs_no_download(recordings, hub, tmp_path):
    hub.disconnect()
    assert train_in_process(Workspace(tmp_path / "bare"), recordings, "v", steps=1).finished


def test_a_base_is_trained_resumed_and_used(workspace, recordings, tmp_path, monkeypatch, capsys):
    speech, work, out = (tmp_path / name for name in ("speech", "work", "base"))
    for number in range(2):
        write_audio(speech / "librispeech" / f"{number}-1.flac", sung(7, 120 + 90 * number))
    wide = sung(7, 170, 48_000)
    wide.samples[:] += 0.02 * torch.randn(len(wide.samples)).numpy() * abs(wide.samples)
    write_audio(speech / "dataset-voice-kerstin" / "verified" / "a.flac", wide)
    shutil.copytree(workspace.models, work / "models")
    monkeypatch.setattr(takes, "_LONG_TAKES", 1)
    monkeypatch.setattr(fitting, "_WARMUP_STEPS", 1)
    monkeypatch.setattr(fitting, "_CHECKPOINT_STEPS", 3)
    for steps in (3, 9):
        options = ["--steps", steps, "--speaker-steps", 1, "--out", out]
        making.main(list(map(str, [speech, work, *options])))
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("network")]
    errors = [float(line.partition(":")[2].split()[0]) for line in lines]
    assert len(errors) == 3 and errors[2] < errors[0]

    monkeypatch.setattr(engine, "BASE_FOLDER", out)
    monkeypatch.setattr(engine, "BASE_FILE", path := out / engine.NETWORK_FILE)
    assert read_base_header(path).steps == 9
    for steps in (2, 4):
        train_in_process(workspace, recordings, "v", steps=steps, encoder="wav2vec2")
    voice, base = network_of(workspace, "v"), from_base(path=path)
    assert voice.content_in.weight.equal(base.content_in.weight)
    assert 0 < distance(voice, base) < 0.1


@pytest.fixture
def small_student(monkeypatch):
    monkeypatch.setattr(pruning, "CHANNELS", (6,) * 7)
    monkeypatch.setattr(pruning, "MIDDLE", 24)
    monkeypatch.setattr(pruning, "TAPS", 4)
    monkeypatch.setattr(student, "_PRUNING_CROPS", 4)
    monkeypatch.setattr(fitting, "_WARMUP_STEPS", 1)
    monkeypatch.setattr(fitting, "_CHECKPOINT_STEPS", 10)


@pytest.mark.nightly
def test_a_student_is_taught_resumed_and_loaded(small_student, tmp_path, capsys):
    speech, work, out = (tmp_path / name for name in ("speech", "work", "out"))
    for number in range(3):
        write_audio(speech / "librispeech" / f"{number}-1.flac", sung(6, 120 + 40 * number))
    sizes = {"intermediate_size": 32, "conv_dim": (8,) * 7, "num_conv_pos_embeddings": 8}
    teacher = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**sizes))
    teacher.save_pretrained(work / "models" / "wav2vec2")
    for steps in (10, 30):
        student.main(list(map(str, [speech, work, "--steps", steps, "--out", out])))
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("student")]
    assert len(lines) == 3 and float(lines[2].split()[-1]) < float(lines[0].split()[-1])
    assert StudentEncoder(out, 1).encode(sung(1, 200).samples).shape == (50, 192)


@pytest.mark.parametrize(
    ("command", "kind", "file", "batch_size"),
    [
        (diarisation, DIARISATION, NETWORK_FILE, "10"),
        (lead, lead_network.LEAD_NETWORK, lead_network.NETWORK_FILE, "1"),
    ],
)
def test_a_small_network_can_be_made_again(tmp_path, command, kind, file, batch_size):
    for number, hz in enumerate((110, 260)):
        write_audio(tmp_path / "librispeech" / f"{number}-1-1.flac", sung(4, hz))
    out, sizes = tmp_path / "out.safetensors", ["--steps", "3", "--batch-size", batch_size]
    command.main([str(tmp_path), str(tmp_path / "work"), *sizes, "--out", str(out)])
    made, shipped = (tensor_file.read(path, kind)[1] for path in (out, file))
    assert {n: t.shape for n, t in made.items()} == {n: t.shape for n, t in shipped.items()}
    assert all(each.isfinite().all() for each in made.values())
