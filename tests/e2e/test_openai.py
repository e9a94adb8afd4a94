"""The official client, against a served page with a password."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import av
import httpx2
import numpy as np
import openai
import pytest
import soundfile

from infer.audio.waveform import Audio
from tests.helpers.support import measured_pitch_hz, serving_page, sung, wait_until, write_audio

PASSWORD, TEXT = "open sesame", "The boat leaves early. Bring a coat."
KEY = {"authorization": f"Bearer {PASSWORD}"}


def decoded(content, format):
    if format == "pcm":
        return Audio(np.frombuffer(content, "<i2") / np.float32(32768), 24_000)
    with av.open(io.BytesIO(content)) as file:
        plain = av.AudioResampler("flt", "mono", 24_000)
        parts = [x.to_ndarray()[0] for frame in file.decode(audio=0) for x in plain.resample(frame)]
        assert format in f"{file.format.name} {file.streams.audio[0].codec_context.name}"
    return Audio(np.concatenate(parts), 24_000)


def test_other_programs_get_speech_and_conversions(trained, reader, tmp_path):
    with serving_page(trained, VOICEWRIGHT_PASSWORD=PASSWORD) as page:
        url = f"{page.rstrip('/')}/v1"
        client = openai.OpenAI(base_url=url, api_key=PASSWORD, max_retries=0)
        check_formats(client, url)
        check_errors(client, url)
        check_many_callers(client, url)
        check_conversion(url, tmp_path)
        wait_until(lambda: not [*trained.root.rglob("clip*")], 10)


def say(client, **fields):
    return client.audio.speech.create(**{"model": "tts-1", "voice": "Ada", "input": TEXT} | fields)


def check_formats(client, url):
    raw = decoded(say(client, response_format="pcm", voice={"id": "ada"}).content, "pcm")
    assert 1.5 < raw.seconds < 5 and measured_pitch_hz(raw) == pytest.approx(220, rel=0.2)
    assert decoded(say(client).content, "mp3").seconds == pytest.approx(raw.seconds, abs=0.15)
    for format in ("opus", "aac", "flac", "wav"):
        content = say(client, response_format=format, instructions="Be calm.").content
        assert decoded(content, format).seconds == pytest.approx(raw.seconds, abs=0.15)
    assert np.array_equal(decoded(content[44:], "pcm").samples, raw.samples)
    rows = say(client, response_format="pcm", stream_format="sse").text.split("\n\n")
    *deltas, done = (json.loads(row.removeprefix("data: ")) for row in rows if row)
    assert len(deltas) > 1 and done["type"] == "speech.audio.done"
    assert b"".join(base64.b64decode(each["audio"]) for each in deltas) == content[44:]
    assert [each.id for each in client.models.list()][:2] == ["auto", "en_US-john-medium"]
    assert client.models.retrieve("de").id == "de"
    assert httpx2.get(f"{url}/audio/voices", headers=KEY).json()["voices"][0]["id"] == "Ada"


def check_errors(client, url):
    for fields, kind, param in (
        ({"voice": "alloy"}, openai.NotFoundError, "voice"),
        ({"input": ""}, openai.BadRequestError, "input"),
        ({"input": "🎉"}, openai.BadRequestError, "input"),
        ({"input": "a" * 4097}, openai.BadRequestError, "input"),
        ({"speed": 5}, openai.BadRequestError, "speed"),
        ({"response_format": "wma"}, openai.BadRequestError, "response_format"),
    ):
        with pytest.raises(kind) as raised:
            say(client, **fields)
        assert raised.value.param == param
    for call in (say, lambda wrong: wrong.models.list()):
        with pytest.raises(openai.AuthenticationError):
            call(client.with_options(api_key="wrong"))
    assert httpx2.post(f"{url}/audio/conversion?voice=Ada").status_code == 401
    foreign = KEY | {"origin": "https://elsewhere.test"}
    assert httpx2.post(f"{url}/audio/speech", headers=foreign).status_code == 403
    assert "error" in httpx2.post(f"{url}/chat/completions", headers=KEY).json()


def check_many_callers(client, url):
    def one(text):
        try:
            return say(client, input=text, response_format="pcm").content
        except openai.RateLimitError as error:
            return int(error.response.headers["retry-after"])

    texts = ["Yes.", "Not at all."]
    wanted = [*map(one, texts)]
    # A caller who leaves must not keep the others waiting for the rest of a long text.
    long = {"model": "en", "voice": "Ada", "input": f"{TEXT} " * 100, "response_format": "pcm"}
    with ThreadPoolExecutor(20) as pool:
        with client.audio.speech.with_streaming_response.create(**long) as answer:
            parts = answer.iter_bytes()
            assert next(parts)
            calls = [pool.submit(one, texts[number % 2]) for number in range(20)]
            wait_until(lambda: sum(each.done() for each in calls) >= 4, 20)
        results = [each.result() for each in calls]
    assert results.count(5) == 4
    assert all(got in (5, wanted[number % 2]) for number, got in enumerate(results))


def check_conversion(url, folder):
    def post(query, content):
        return httpx2.post(
            f"{url}/audio/conversion?{query}", content=content, headers=KEY, timeout=60
        )

    clip = write_audio(folder / "source.mp3", sung(2, 130)).read_bytes()
    done = post("voice=Ada&pitch=12&format=flac", clip)
    assert "flac" in done.headers["content-type"]
    made = Audio(*soundfile.read(io.BytesIO(done.content), dtype="float32"))
    assert measured_pitch_hz(made) == pytest.approx(260, rel=0.03)
    for query, content, words in (
        ("voice=Ada", b"words", "is not audio"),
        ("voice=Ada&backing=band.wav", clip, "any of"),
        ("voice=Ada&pitch=high", clip, "not a pitch"),
    ):
        refused = post(query, content)
        assert refused.status_code == 400 and words in refused.json()["error"]["message"]
