import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import voicewright as vw
from infer.audio.waveform import Audio
from tests.helpers.browsing import button, photograph, press, ticket_of
from tests.helpers.support import measured_pitch_hz, wait_until


def test_the_microphone_comes_back_converted_and_follows_the_page(visit, ada):
    page, blocks = visit(), []

    def comes_back_at(hz):
        page.wait_for_timeout(300)
        sound = b"".join(each[4:] for each in blocks if isinstance(each, bytes))[-2 * rate :]
        samples = np.frombuffer(sound, "<i2") / 32768
        is_heard = len(samples) == rate and samples.std() > 0.01
        return is_heard and measured_pitch_hz(Audio(samples, rate)) == pytest.approx(hz, rel=0.04)

    page.on("websocket", lambda socket: socket.on("framereceived", lambda x: blocks.append(x)))
    rate = page.evaluate("new AudioContext().sampleRate")
    press(page, "Start live as “Ada”")
    expect(page.locator("#live-figures")).to_contain_text(re.compile(r"Delay \d+ ms · load \d+%"))
    wait_until(lambda: comes_back_at(220), 60)
    page.wait_for_function("document.querySelector('meter[name=out]').value > -30")
    page.locator("#live").get_by_label("Singing: keep the key").check()
    wait_until(lambda: comes_back_at(260), 60)
    photograph(page, "live")

    other = visit()
    press(other, "Start live as “Ada”")
    expect(other.locator("#live-message")).to_contain_text("Live is running in another tab")
    page.close()
    press(other, "Start live as “Ada”")
    expect(other.locator("#live-figures")).to_contain_text("Delay")
    press(other, "Stop live")
    expect(other.locator("#live-button")).to_have_text("Start live as “Ada”")


def test_live_survives_clicks_while_it_loads_and_keeps_its_voice(visit, ada):
    vw.import_voice(ada, ada.voice_path("Ada"), "Bea")
    page, heard = visit(), "#live-voice"
    for interrupt in (page.reload, lambda: press(page, "Stop live")):
        with page.expect_websocket():
            press(page, "Start live as “Ada”")
        interrupt()
    press(page, "Start live as “Ada”")
    press(page, re.compile("^Bea"))
    expect(button(page, "Switch to “Bea”")).to_be_visible()
    expect(page.locator(heard)).to_have_text("Live as “Ada”")
    press(page, "Switch to “Bea”")
    expect(page.locator(heard)).to_have_text("Live as “Bea”")
    vw.delete_voice(ada, "Bea")
    expect(page.locator("#live-message")).to_have_text("“Bea” is gone, so Live has stopped.")


def test_without_a_sink_on_its_context_a_browser_plays_through_an_element(visit, ada):
    page, output = visit(), "#live-panel [name=audiooutput]"
    page.add_init_script("""
        delete AudioContext.prototype.setSinkId;
        const choose = HTMLMediaElement.prototype.setSinkId;
        HTMLMediaElement.prototype.setSinkId = function (id) {
            return choose.call((window.player = this), id);
        };""")
    page.context.grant_permissions(["microphone"])
    page.reload()
    [chosen] = page.locator(output).select_option(index=1)
    press(page, "Start live as “Ada”")
    page.wait_for_function("document.querySelector('meter[name=out]').value > -30")
    assert page.evaluate("[player.sinkId, player.paused]") == [chosen, False]
    page.reload()
    expect(page.locator(output)).to_have_value(chosen)
    page.add_init_script("delete HTMLMediaElement.prototype.setSinkId")
    page.reload()
    expect(page.locator(f"{output} option").first).to_have_text("This browser cannot choose one")


def test_the_socket_wants_a_ticket_and_our_own_origin(visit, ada, app):
    address, ticket = app.url.replace("http", "ws") + "/live?rate=16000&ticket=", ticket_of(visit())
    for given, origin in (("", app.url), ("guess", None), (ticket, "http://elsewhere.test")):
        with pytest.raises(InvalidStatus, match="403"):
            connect(address + given, origin=origin, proxy=None)
    with connect(address + ticket, origin=app.url, proxy=None) as socket:
        size = 4 + 2 * json.loads(socket.recv(120))["stream"]["block"]
        socket.send(bytes(size))
        assert next(each for each in socket if isinstance(each, bytes)) == bytes(size)
        socket.send(b"too short")
