"""Each network on the pretend card, beside the processor. A new network gets a function here.

test_pretend_card.py runs this in a process of its own, and reads a line of JSON from it.
"""

import json
import sys
import traceback
from dataclasses import asdict
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy import signal

from infer.engines.loading import load_voice
from infer.features.hubert import HubertEncoder
from infer.features.rmvpe import load_rmvpe
from infer.kernels.encoder import QuantisedEncoder
from infer.options import ConvertOptions
from infer.pretrained.store import WeightStore
from infer.voice import EncoderSpec, PitchRange, VoiceHeader
from runtime.hardware import devices
from runtime.hardware.plan import Plan
from tests.helpers import formula
from tests.helpers.pretend_card import CARD, Pretending
from tests.helpers.support import narrow_as_rvc, rms, sung
from train.engines.protocol import ModelSize
from train.loop.budget import Budget
from train.loop.compute import Compute
from train.loop.trainer import restore, state_of
from train.planning import trial

CPU, CLIP = torch.device("cpu"), sung(1.5, 200)
SPEC = EncoderSpec(name="contentvec", layers=(12,))
# The kinds of module that have been on the card.
PLACED = set()
# A card does not round the encoder's products to 8 bits.
EXACT = mock.patch.object(QuantisedEncoder, "fits", return_value=False)


def model_of(encoder):
    return encoder._layers.args[0]


def assert_same(found, expected):
    found, expected = (np.asarray(each[:], np.float32) for each in (found, expected))
    assert rms(expected) > 1e-4 and rms(found - expected) < 0.01 * rms(expected)


def assert_on_card(*networks):
    assert {w.device for network in networks for w in network.parameters()} == {CARD}
    PLACED.update(type(module) for network in networks for module in network.modules())


def note_if_on_card(module, inputs):
    if any(getattr(each, "device", None) == CARD for each in inputs):
        PLACED.add(type(module))


def training(engine, preset, folder):
    shape = ModelSize(engine=engine, preset=preset, sample_rate=16_000, content_width=768)
    reference, compute = trial.dry_run_on(shape, Compute()), Compute(device=CARD, contiguous=True)
    with Pretending():
        trial.compare(trial.dry_run_on(shape, compute), reference, "fp32")
        trainer = trial.synthetic_trainer(shape, compute, 2)
        assert_on_card(*trainer.networks.values())
        late = Budget(seed=0, step=10**6, last_step=10**6 + 1)
        assert trainer.step(late)
        restore(trainer, {name: tensor.cpu() for name, tensor in state_of(trainer).items()})
        assert trainer.step(late) and np.isfinite(trainer.heldout_error())
        if engine == "compact":
            assert_on_card(trainer.practice.speaker_loss.network)
        header = VoiceHeader(
            engine=engine,
            sample_rate=16_000,
            config=asdict(trainer.config),
            encoder=SPEC,
            pitch_method=None,
            pitch_range=PitchRange(low_hz=150, median_hz=180, high_hz=210),
            steps=1,
        )
        voice = trainer.voice(header)
        trainer.render(voice, [trainer.corpus.heldout.part(0, 96).features], 1)
        voice.save(folder / f"{engine}.safetensors")


def training_as_rvc(folder):
    with narrow_as_rvc():
        training("full", "narrow", folder)


def conversion(file, folder, **options):
    chosen, store = ConvertOptions(pitch_method="swiftf0", **options), WeightStore(folder)
    with EXACT:
        expected = load_voice(folder / file, store, Plan()).convert(CLIP, chosen)
    with Pretending(), mock.patch.object(devices, "torch_device", return_value=CARD):
        on_card = load_voice(folder / file, store, Plan(device="pretend"))
        found, network = on_card.convert(CLIP, chosen), on_card.voice.network
        is_built = isinstance(network, torch.nn.Module)
        assert_on_card(
            model_of(on_card.extractor(chosen).encoder), network if is_built else network(CARD)
        )
    # Rounding in a predicted pitch adds up in the phase, so there only the spectra can agree.
    measure = spectra if options.get("predict_pitch") else np.asarray
    assert_same(measure(found.samples[:]), measure(expected.samples[:]))


def spectra(samples):
    return np.abs(signal.stft(samples, nperseg=1024)[2])


def imported(files, folder, **options):
    formula.imported(files(folder), folder)
    conversion("voice.safetensors", folder, **options)


def rvc_v1_files(folder):
    return [formula.saved(folder / "v1.pth", formula.tiny_voice_file(content_width=256))]


def encoder(folder):
    with EXACT:
        expected = HubertEncoder(folder / "contentvec", SPEC, True, CPU).encode(CLIP.samples)
    with Pretending():
        on_card = HubertEncoder(folder / "contentvec", SPEC, True, CARD)
        assert_on_card(model_of(on_card))
        assert_same(on_card.encode(CLIP.samples), expected)


def rmvpe(folder):
    path, audible = folder / "rmvpe.pt", np.ones(32, bool)
    samples = CLIP.samples[4000:9000]
    expected, _ = load_rmvpe(path, CPU).track(samples, audible)
    with Pretending():
        assert_on_card(network := load_rmvpe(path, CARD))
        assert_same(network.track(samples, audible)[0], expected)


def planted(mistake, folder):
    with Pretending():
        mistake(torch.ones(2, device=CARD))


CHECKS = {
    "Compact's training": partial(training, "compact", None),
    "Compact's conversion": partial(conversion, "compact.safetensors", formant_shift=1),
    "RVC's training": training_as_rvc,
    "Full's training": partial(training, "full", "narrow"),
    "Full's conversion": partial(conversion, "full.safetensors"),
    "an RVC v1 voice": partial(imported, rvc_v1_files),
    "a so-vits-svc voice": partial(imported, formula.tiny_sovits_files),
    "its own pitch": partial(imported, formula.tiny_sovits_files, predict_pitch=True),
    "the encoder": encoder,
    "RMVPE": rmvpe,
    "planted: mixes": partial(planted, lambda tensor: tensor + torch.ones(2)),
    "planted: numpy": partial(planted, lambda tensor: tensor.numpy()),
    "planted: float64": partial(planted, lambda tensor: tensor.double()),
}


def main():
    failures = {}
    torch.nn.modules.module.register_module_forward_pre_hook(note_if_on_card)
    for name, check in CHECKS.items():
        try:
            check(Path(sys.argv[1]))
            failures[name] = None
        except Exception:
            failures[name] = traceback.format_exc()
    modules = [parent.__name__ for kind in PLACED for parent in kind.__mro__]
    print(json.dumps({"failures": failures, "modules": modules}))


if __name__ == "__main__":
    main()
