"""The worker that keeps a voice loaded on a card. The card is simulated; the process is real."""

import subprocess

import numpy as np
import psutil
import pytest

import voicewright
from infer.convert.clip import ArrayTask
from tests.helpers.support import COMMAND, environment, rms, sung, wait_until, write_audio
from voicewright import Converter, ConvertOptions, VoicewrightError
from voicewright._api.jobs import CARD_WORKER, Job

CLIP = sung(1, 130)


def converted(converter):
    return converter.convert_array(CLIP.samples, CLIP.sample_rate)[0]


def test_one_process_serves_until_a_fault_and_then_another(
    trained, simulate, tmp_path, monkeypatch
):
    (spoils_if_missing := tmp_path / "marker").touch()
    simulate(fault="assert", marker=str(spoils_if_missing), only_in=ArrayTask)
    notices, on_processor = [], Converter(trained, "Ada", ConvertOptions(device="cpu"))
    with Converter(trained, "Ada", notify=notices.append) as converter:
        first, expected = CARD_WORKER.pid, converted(converter)
        assert rms(expected - converted(on_processor)) < 1e-3 * rms(expected)

        # Neither a mistake, nor Cancel, nor a change of folder costs the process.
        with pytest.raises(VoicewrightError, match="no speaker"):
            converter.convert_array(CLIP.samples, 16_000, ConvertOptions(speaker="Bea"))
        monkeypatch.chdir(tmp_path)
        long = write_audio(tmp_path / "long.wav", sung(30, 2000))
        assert converter.convert_files(long, "out", should_stop=lambda: True) == []
        [path] = converter.convert_files(write_audio(tmp_path / "clip.wav", CLIP).name, "out")
        assert path.exists() and first is not None and CARD_WORKER.pid == first

        spoils_if_missing.unlink()
        assert np.array_equal(converted(converter), expected)
        assert "device-side assert triggered), so Voicewright starts again" in notices[-1]
        assert (second := CARD_WORKER.pid) not in (None, first) and not psutil.pid_exists(first)
    assert not psutil.pid_exists(second)


@pytest.mark.nightly
def test_the_card_is_given_back_when_idle_and_to_another_programs_training(
    trained, simulate, monkeypatch
):
    simulate()
    converter = Converter(trained, "Ada")
    with monkeypatch.context() as patch:
        pid = CARD_WORKER.pid
        patch.setattr(CARD_WORKER, "idle_seconds", 0.1)
        wait_until(lambda: not psutil.pid_exists(pid))
    assert rms(converted(converter)) > 0.01

    pid, command = CARD_WORKER.pid, [*COMMAND, "train", "--name", "Ada", "--device", "cpu"]
    with subprocess.Popen(command, env=environment(trained)):
        job = wait_until(lambda: Job.running(trained))
        wait_until(lambda: not psutil.pid_exists(pid))
        assert job.status().state == "running"
        voicewright.stop_job(trained, job.id)
