"""On a real graphics card: ./run.sh test -m gpu"""

import pytest

import voicewright
from runtime.hardware.devices import available_devices
from tests.helpers.support import read_audio, rms
from voicewright import ConvertOptions, TrainOptions

DEVICE = available_devices()[0]
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(DEVICE == "cpu", reason="there is no GPU")]


@pytest.mark.parametrize("preset", [None, "narrow", "v2"])
def test_the_planned_precision_passes_the_trial(workspace, preset):
    options = TrainOptions(engine="full" if preset else "compact", preset=preset)
    report = voicewright.check_hardware(workspace, options)
    print(report.text)
    assert (report.plan.device, report.problems) == (DEVICE, ())


@pytest.mark.parametrize("preset", [None, "narrow"])
def test_a_voice_trains_resumes_and_sounds_as_on_the_cpu(workspace, recordings, tmp_path, preset):
    statuses = []
    for steps in (20, 40):
        options = TrainOptions(engine="full" if preset else "compact", preset=preset, steps=steps)
        voicewright.train(workspace, recordings, "v", options, on_status=statuses.append)
    assert f"on {DEVICE.upper()}" in [n for n in statuses[-1].notices if "Training" in n][-1]
    clip = recordings / "take 0.wav"
    on_card, on_cpu = (
        read_audio(voicewright.convert(workspace, clip, "v", tmp_path / device, options)[0]).samples
        for device in (DEVICE, "cpu")
        for options in [ConvertOptions(device=device)]
    )
    assert rms(on_card - on_cpu) < 0.1 * rms(on_cpu)
