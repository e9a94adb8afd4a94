import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers
from huggingface_hub import constants
from infer.encoder_choice import choose_encoder, encoder_folder
from safetensors.torch import save

import voicewright
from infer.content import ContentEncoder
from infer.voice_header import EncoderSpec
from tests.support import sung, train_in_process
from voicewright import VoicewrightError

CPU = torch.device("cpu")
CONTENTVEC = "/lj1995/VoiceConversionWebUI/resolve/main/hubert_base/"
WAV2VEC2 = "/facebook/wav2vec2-base-960h/resolve/main/"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 403)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path, tiny_encoder):
    """A local stand-in for the model hub, with an empty download cache."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    config, weights = tiny_encoder / "config.json", tiny_encoder / "pytorch_model.bin"
    server.files = {
        CONTENTVEC + "config.json": config.read_bytes(),
        CONTENTVEC + "pytorch_model.bin": weights.read_bytes(),
        WAV2VEC2 + "config.json": config.read_bytes(),
        WAV2VEC2 + "model.safetensors": save(torch.load(weights, weights_only=True)),
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("infer.weights.ASSETS", tmp_path / "assets")
    yield server
    disconnect(server)


def disconnect(server):
    server.shutdown()
    server.server_close()


def test_contentvec_is_downloaded_once_and_then_needs_no_network(hub, tmp_path):
    notices = []
    spec = choose_encoder("auto", tmp_path, notices.append)
    assert spec == EncoderSpec(name="contentvec", layers=(12,))
    assert [notice.split(" (")[0] for notice in notices] == ["Downloading ContentVec"]
    disconnect(hub)
    encoder = ContentEncoder(encoder_folder(spec, tmp_path, pytest.fail), spec.layers, CPU)
    assert encoder.encode(torch.zeros(16_000)).shape == (50, 16)


def test_only_a_new_voice_falls_back_and_the_user_is_told(hub, tmp_path):
    del hub.files[CONTENTVEC + "pytorch_model.bin"]
    notices = []
    assert choose_encoder("auto", tmp_path, notices.append).name == "wav2vec2"
    assert "uses wav2vec 2.0 instead" in notices[-1]
    with pytest.raises(VoicewrightError, match=r"ContentVec could not be downloaded.*403"):
        encoder_folder(EncoderSpec(name="contentvec", layers=(12,)), tmp_path, notices.append)


def test_no_network_for_the_first_download(hub, tmp_path):
    disconnect(hub)
    with pytest.raises(VoicewrightError, match=r"cannot be reached.*Connect to the internet"):
        choose_encoder("auto", tmp_path, pytest.fail)


def test_a_folder_serves_as_the_encoder(workspace, tiny_encoder, recordings, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "my encoder")
    train_in_process(workspace, recordings, "v", steps=1, encoder=str(folder))
    shutil.rmtree(folder)
    assert len(voicewright.convert(workspace, recordings, "v", tmp_path / "out")) == 4
    shutil.rmtree(workspace.root / "models" / voicewright.list_voices(workspace)[0].encoder)
    with pytest.raises(VoicewrightError, match="needs the content encoder"):
        voicewright.convert(workspace, recordings, "v", tmp_path / "out")
    with pytest.raises(VoicewrightError, match="is not a content encoder"):
        choose_encoder(str(folder), tmp_path, pytest.fail)


def test_missing_weights_are_never_left_random(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    state = torch.load(folder / "pytorch_model.bin", weights_only=True)
    del state["feature_projection.projection.weight"]
    torch.save(state, folder / "pytorch_model.bin")
    with pytest.raises(VoicewrightError, match="is damaged"):
        ContentEncoder(folder, (12,), CPU)


def test_features_are_those_layers_of_the_whole_model(tiny_encoder):
    samples = torch.from_numpy(sung(1, 200).samples)
    whole = transformers.HubertModel.from_pretrained(tiny_encoder)
    padded = torch.nn.functional.pad(samples, (120, 200))
    states = whole(padded[None], output_hidden_states=True).hidden_states
    expected = torch.cat([states[3][0], states[7][0]], dim=1)
    found = ContentEncoder(tiny_encoder, (3, 7), CPU).encode(samples)
    torch.testing.assert_close(found.float(), expected, atol=3e-3, rtol=0)
