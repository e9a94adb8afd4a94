"""Choosing and opening devices, with a simulated PortAudio that has Windows' interfaces."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from voicewright._cli.sound_card import find_device, run_live

CABLE = "CABLE Input (VB-Audio Virtual Cable)"


class PortAudio:
    default, PortAudioError, WasapiSettings = SimpleNamespace(hostapi=0), OSError, dict

    def __init__(self, has_wasapi, level):
        self.devices, self.interfaces, self.level = [], [], level
        self.add("MME", 0.09, 31)
        if has_wasapi:
            self.add("Windows WASAPI", 0.003, None)

    def add(self, interface, latency, length):
        numbers = [len(self.devices), len(self.devices) + 1]
        defaults = {"default_input_device": numbers[0], "default_output_device": numbers[1]}
        self.interfaces.append({"name": interface, "devices": numbers, **defaults})
        for name, kind in (("Microphone", "input"), (CABLE, "output")):
            own = {"max_input_channels": 0, "max_output_channels": 0, f"max_{kind}_channels": 1}
            self.devices.append(
                {"name": name[:length], f"default_low_{kind}_latency": latency, **own}
            )

    def query_devices(self, number=None):
        return self.devices if number is None else self.devices[number]

    def query_hostapis(self):
        return self.interfaces

    def Stream(self, rate, period, callback, **settings):
        self.settings, ended = settings, threading.Event()
        status = SimpleNamespace(input_overflow=False, output_underflow=False)

        def run():
            while not ended.wait(0.002):
                callback(np.full((period, 1), self.level), np.zeros((period, 1)), period, 0, status)

        return SimpleNamespace(
            start=threading.Thread(target=run).start, close=ended.set, latency=[0]
        )


def go_live(monkeypatch, has_wasapi=True, level=1e-4):
    monkeypatch.setitem(sys.modules, "sounddevice", library := PortAudio(has_wasapi, level))
    stream = SimpleNamespace(block_samples=4800, sample_rate=48_000, look_ahead_ms=0, load=0)
    stream.process, stream.allowed_ms, said, seconds = np.copy, 100, [], [0]
    ends = find_device("input", None), find_device("output", CABLE)
    run_live(
        stream, *ends, said.append, lambda now: seconds.append(now.seconds), lambda: seconds[-1] > 5
    )
    return library.settings, said


@pytest.mark.parametrize(
    ("has_wasapi", "devices", "latency", "extra"),
    [(True, [2, 3], 0.02, {"auto_convert": True}), (False, [0, 1], 0.09, None)],
)
def test_windows_gets_wasapi_or_a_buffer_that_mme_can_keep(
    monkeypatch, has_wasapi, devices, latency, extra
):
    opened = go_live(monkeypatch, has_wasapi)[0]
    assert opened["device"] == devices
    assert (opened["latency"], opened["extra_settings"]) == ([latency] * 2, extra)


@pytest.mark.parametrize("level", [0, 1e-4])
def test_a_microphone_that_gives_only_zeros_is_named_once(monkeypatch, level):
    said = go_live(monkeypatch, level=level)[1]
    assert sum("this terminal may use the microphone" in each for each in said) == (level == 0)
