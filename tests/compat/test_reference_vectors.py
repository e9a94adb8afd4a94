"""Our networks compute what RVC's and so-vits-svc's do, on formula-made weights at full size."""

import json
from dataclasses import replace

import librosa
import numpy as np
import pytest
import torch
from torch.nn import functional as F

import voicewright
from infer.audio.waveform import Audio
from infer.effects.tuning import transposed
from infer.engines.full.config import preset_settings
from infer.engines.full.engine import frame_volume, high_pass
from infer.engines.full.prior import Frames, coarse_pitch
from infer.engines.full.retrieval import Retrieval
from infer.engines.full.synthesis import Synthesiser, fill_gaps_early
from infer.engines.full.voice import FullVoice
from infer.exchange.foreign_voice import DISCRIMINATOR_NAMES, POSTERIOR_NAMES, generator_names
from infer.exchange.index import read_index
from infer.features import rmvpe
from infer.features.frames import Features
from infer.pretrained.foreign import foreign_name, take_weights
from runtime.hardware.plan import Plan
from tests.helpers import formula, published
from tests.helpers.formula import assert_matches, checkpoint, saved, vector
from train.engines.full import losses
from train.engines.full.engine import FullTraining
from train.engines.full.gan import Batch, Gan, Posterior
from train.engines.full.losses import Discriminators, Spectrogram
from train.engines.full.recipe import read_base
from train.loop.compute import Compute
from voicewright import ConvertOptions

CPU = torch.device("cpu")
WAVE = 1e-3


@pytest.fixture(autouse=True)
def without_gradients(request):
    with torch.set_grad_enabled("training_step" in request.node.name):
        yield


def record(module):
    outputs = []
    module.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    return outputs


def check_synthesis(network, frames, given, phase=None):
    speaker, mask = network.speaker(given["in_speaker"].tolist()), torch.ones(1, 1, 1)
    prior = network.prior(frames, mask.expand(1, 1, frames.f0_hz.shape[1]))
    assert_matches(prior.mean, given["out_prior_mean"])
    assert_matches(prior.log_deviation, given["out_prior_logs"])
    if "out_prior_sample" in given:
        drawn = prior.sample(given["in_noise_prior"] * network.prior.noise_scale)
        assert_matches(drawn, given["out_prior_sample"])
    latent = network.latent(frames, speaker, given["in_noise_prior"])
    assert_matches(latent, given["out_flow_reverse"])
    silence = torch.zeros(1, given["out_wave"].shape[2], network.sines)
    sources = record(network.source) if network.source else None
    noise = given.get("in_noise_source", silence)
    wave = network.render(latent, frames.f0_hz, speaker, noise, phase)
    assert_matches(wave, given["out_wave"], WAVE)
    if sources is not None:
        assert_matches(sources[0], given["out_source"], WAVE)
    if "out_wave_zero_noise" in given:
        latent = network.latent(frames, speaker, 0 * given["in_noise_prior"])
        wave = network.render(latent, frames.f0_hz, speaker, silence)
        assert_matches(wave, given["out_wave_zero_noise"], WAVE)


def check_analysis(name, voice, network, given):
    listed = formula.manifest(name)
    training = preset_settings(listed["version"], voice.header.sample_rate)["training"]
    assert training["segment_frames"] * voice.config.hop == listed["train"]["segment_size"]
    if "in_audio" not in given:
        return
    spectrogram = Spectrogram(voice.header.sample_rate, training["fft_size"], training["mel_bands"])
    magnitudes = spectrogram(given["in_audio"])
    assert_matches(spectrogram.log_mel(magnitudes), given["out_mel"])
    if "out_spectrogram" in given:
        assert_matches(magnitudes, given["out_spectrogram"])
        quiet = spectrogram.log_mel(spectrogram(given["in_quiet_audio"]))
        assert_matches(quiet, given["out_quiet_mel"])
    posterior = Posterior(voice.config, training["posterior_depth"])
    own = {n: t for n, t in formula.state(name).items() if n.startswith("enc_q.")}
    posterior.load_state_dict(take_weights(posterior, own, POSTERIOR_NAMES, formula.INDEX, name))
    speaker, mask = network.speaker(given["in_speaker"].tolist()), torch.ones(1, 1, 32)
    found = posterior(magnitudes, mask, speaker)
    assert_matches(found.mean, given["out_posterior_mean"])
    assert_matches(found.log_deviation, given["out_posterior_logs"])
    flowed = network.flow(found.sample(given["in_noise_posterior"]), mask, speaker)
    assert_matches(flowed, given["out_flow_forward"])


@pytest.mark.parametrize("name", formula.RVC_MANIFESTS)
def test_an_rvc_voice_imports_sounds_the_same_and_exports_unchanged(name, workspace, tmp_path):
    given, original = vector(name), formula.voice_file(name)
    info = voicewright.import_voice(workspace, saved(tmp_path / "in.pth", original), "v")
    voice = FullVoice.load(info.path)
    network = voice.network(CPU)
    attention, encoder = record(network.prior.layers[0].attention), record(network.prior.layers)
    upsampled = [record(layer) for layer in network.decoder.upsamples]
    f0_hz = given.get("in_f0", torch.zeros(1, 32))
    check_synthesis(network, Frames(content=given["in_features"], f0_hz=f0_hz), given)
    check_analysis(name, voice, network, given)
    if "in_f0" in given:
        assert torch.equal(coarse_pitch(f0_hz), given["in_f0_coarse"])
    if "out_encoder" in given:
        assert_matches(attention[0], given["out_attention0"])
        assert_matches(encoder[0], given["out_encoder"])
        for stage, outputs in enumerate(upsampled):
            assert_matches(outputs[0][:, :8, :256], given[f"out_ups{stage}_head"], WAVE)
        assert torch.equal(coarse_pitch(given["in_f0_sweep"]), given["out_f0_sweep_coarse"])

    [path] = voicewright.export_voice(workspace, "v", tmp_path / "out", format="rvc")
    exported = torch.load(path, weights_only=True)
    torch.testing.assert_close(exported.pop("weight"), original.pop("weight"), rtol=0, atol=0)
    assert exported.items() >= original.items()

    # A training checkpoint states no sizes or rate.
    guessed = formula.imported([saved(path, checkpoint(formula.state(name)))], tmp_path)
    assert guessed.header == voice.header


@pytest.mark.parametrize("name", formula.SOVITS_MANIFESTS)
def test_sovits(name, tmp_path):
    given = vector(name)
    (tmp_path / "config.json").write_text(json.dumps(formula.manifest(name)["config"]))
    voice = formula.imported(
        [saved(tmp_path / "G_0.pth", checkpoint(formula.state(name)))], tmp_path
    )
    assert voice.header.speakers == {"first": 0, "second": 1, "third": 2, "fourth": 3}
    assert voice.header.encoder.projected == name.endswith("256")
    network, f0_hz = voice.network(CPU), given["in_f0"]
    frames = Frames(content=given["in_features"].mT, f0_hz=f0_hz, voiced=given["in_uv"].bool())
    if "out_volume" in given:
        volume = torch.from_numpy(frame_volume(given["in_audio"][0].numpy(), 512))
        assert_matches(volume, given["out_volume"])
        frames = replace(frames, volume=volume[None])
    phase = network.source.frame_phase(f0_hz, given.get("in_initial_phase"))
    check_synthesis(network, frames, given, phase)
    if "in_f0_raw" in given:
        assert_matches(fill_gaps_early(given["in_f0_raw"][0].numpy()), given["out_f0_filled"])
        predicted = network.prior.predict_f0(frames, network.speaker(given["in_speaker"].tolist()))
        assert_matches(2595 * torch.log10(1 + predicted / 700) / 500, given["out_predicted_lf0"])


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_discriminators(version):
    name = f"rvc_discriminator_{version}"
    given, training = vector(name), preset_settings(version, 40_000)["training"]
    with torch.device("meta"):
        network = Discriminators(training["periods"], training["discriminator_channels"])
    weights = take_weights(network, formula.state(name), DISCRIMINATOR_NAMES, formula.INDEX, name)
    network.load_state_dict(weights, assign=True)
    both = network(torch.cat([given["in_real"][0], given["in_fake"][0]]))
    real, fake = ([[each.chunk(2)[half] for each in maps] for maps in both] for half in (0, 1))
    for kind, outputs in (("real", real), ("fake", fake)):
        for index, maps in enumerate(outputs):
            assert_matches(maps[-1][:, 0].T, given[f"out_score_{kind}_{index}"])
    distances = [torch.sub(*each.chunk(2)).abs().mean() for maps in both for each in maps]
    assert_matches(torch.stack(distances), given["out_feature_l1"])
    assert_matches(losses.discriminator_loss(both), given["out_loss_disc"])
    assert_matches(losses.adversarial_loss(fake), given["out_loss_adv"])
    assert_matches(losses.feature_loss(real, fake), given["out_loss_feature"])


def reference_batch(gan, given):
    lengths = given["in_lengths"].tolist()
    spectra = [
        torch.nn.functional.pad(gan.spectrogram(audio[None, : n * 400]), (0, 40 - n))
        for audio, n in zip(given["in_audio"], lengths, strict=True)
    ]
    return Batch(
        frames=Frames(content=given["in_features"], f0_hz=given["in_f0"]),
        audio=given["in_audio"],
        magnitudes=torch.cat(spectra),
        mask=(torch.arange(40) < given["in_lengths"][:, None, None]).float(),
        speakers=given["in_speaker"].tolist(),
        segment_starts=given["in_slice_start"].tolist(),
        posterior_noise=given["in_noise_posterior"],
        source_noise=given["in_noise_source"],
    )


def record_gradient_norms(optimiser, *networks_and_names):
    named = {
        foreign_name(name, names): parameter
        for network, names in networks_and_names
        for name, parameter in network.named_parameters()
    }
    norms = []
    optimiser.register_step_pre_hook(
        lambda *_: norms.extend(float(named[name].grad.double().norm()) for name in sorted(named))
    )
    return norms


def test_a_training_step(tmp_path):
    given = vector("rvc_train_step")
    names = ("rvc_v2_40k_f0", "rvc_discriminator_v2")
    base = read_base(*(saved(tmp_path / name, checkpoint(formula.state(name))) for name in names))
    gan = Gan(
        base.config, FullTraining(**base.settings["training"]), base.sample_rate, Compute.of(Plan())
    )
    for name, weights in base.weights.items():
        gan.networks[name].load_state_dict(weights)
    batch = reference_batch(gan, given)
    watched = (gan.generator.prior, gan.posterior, gan.generator.flow)
    priors, posteriors, flowed = map(record, watched)
    with torch.no_grad():
        made = gan.generate(batch)
        before = gan.adversarial_losses(made)
    for found, name in (
        (priors[0].mean, "prior_mean"),
        (priors[0].log_deviation, "prior_logs"),
        (posteriors[0].log_deviation, "posterior_logs"),
        (posteriors[0].sample(batch.posterior_noise) * batch.mask, "posterior_sample"),
        (flowed[0], "flow_forward"),
        (made.real_mel, "mel_real"),
        (made.fake_mel, "mel_fake"),
        (before["adversarial"], "loss_adv"),
        (before["feature"], "loss_feature"),
    ):
        assert_matches(found, given[f"out_{name}"])
    assert_matches(made.fake, given["out_wave"], WAVE)

    generator_norms = record_gradient_norms(
        gan.optimisers["generator"],
        (gan.generator, generator_names(base.config)),
        (gan.posterior, POSTERIOR_NAMES),
    )
    discriminator_norms = record_gradient_norms(
        gan.optimisers["discriminator"], (gan.discriminators, DISCRIMINATOR_NAMES)
    )
    stepped = gan.step(batch)
    for ours, theirs in (("mel", "mel"), ("kl", "kl"), ("discriminator", "disc")):
        assert_matches(stepped[ours], given[f"out_loss_{theirs}"])
    assert_matches(stepped["adversarial"], given["out_step_loss_adv"], 1e-3)
    assert_matches(stepped["feature"], given["out_step_loss_feature"], 1e-3)
    assert_matches(generator_norms, given["out_grad_norms_g"], 1e-3)
    assert_matches(discriminator_norms, given["out_grad_norms_d"], 1e-3)
    with torch.no_grad():
        made = gan.generate(batch)
        assert_matches(gan.discriminator_loss(made), given["out_next_loss_disc"], 1e-3)
    assert_matches(losses.mel_loss(made.real_mel, made.fake_mel), given["out_next_loss_mel"], 1e-3)
    assert_matches(made.kl_loss, given["out_next_loss_kl"], 1e-3)


class NoNoise:
    def white(self, stream, frames, width):
        return torch.zeros(frames.stop - frames.start, width)

    def phase_offsets(self, sines):
        return torch.zeros(sines)


def with_rvc_envelope(source, result, mix):
    """The reference's last step, by the second. Ours follows the level far more closely."""

    def envelope(audio):
        hop = audio.sample_rate // 2
        levels = librosa.feature.rms(y=audio.samples, frame_length=2 * hop, hop_length=hop)
        return F.interpolate(torch.from_numpy(levels)[None], len(result.samples), mode="linear")

    return result.samples * ((envelope(source) / envelope(result)) ** (1 - mix))[0, 0].numpy()


def test_the_pipeline(tmp_path):
    given = vector("rvc_pipeline")
    files = [saved(tmp_path / "v.pth", formula.voice_file("rvc_v2_40k_f0")), formula.INDEX]
    voice, options = formula.imported(files, tmp_path), ConvertOptions(speaker=3, pitch=2)
    filtered = Audio(high_pass(given["in_audio"].numpy()), 16_000)
    assert_matches(filtered.samples, given["out_highpassed"])
    f0_hz = given["in_f0"][:258]
    features = Features(
        content=given["in_features"][0], f0_hz=f0_hz, voicing=f0_hz.sign(), loudness_db=0 * f0_hz
    )

    def wave(options):
        synthesiser = Synthesiser(voice, options, CPU)
        synthesiser.noise = NoNoise()
        score = synthesiser.inputs(transposed(features, options, None))
        # RVC pads by a second, and its result is two frames shorter than its input.
        rendered = Audio(synthesiser.synthesise(score, slice(40_000, 63_200))[:], 40_000)
        return score, with_rvc_envelope(filtered, rendered, 0.25)

    score, samples = wave(options)
    assert_matches(score.f0_hz, given["out_f0"])
    assert torch.equal(coarse_pitch(score.f0_hz), given["out_f0_coarse"][0])
    assert_matches(samples, given["out_wave_exact_search"], WAVE)
    assert_matches(wave(replace(options, fill_pitch_gaps=True))[0].f0_hz, given["out_f0_2026"])


def test_an_index_with_short_and_empty_lists(tmp_path):
    given = vector("faiss_edge_cases")
    (tmp_path / "a.index").write_bytes(given["in_index_bytes"].numpy().tobytes())
    vectors = torch.from_numpy(read_index(tmp_path / "a.index", 16))
    assert torch.equal(vectors, given["out_vectors"])
    retrieval, queries = Retrieval(vectors), given["in_queries"]
    rows, distances = retrieval.nearest(queries)
    assert torch.equal(rows[0], given["out_neighbour_ids"][0])
    assert_matches(distances[0], given["out_neighbour_sq_distances"][0])
    blended = retrieval.blend(queries, 1)
    assert blended.isfinite().all()
    assert_matches(blended[3], queries[3])


def test_rmvpe(tmp_path):
    given = vector("rmvpe")
    network = rmvpe.load_rmvpe(saved(tmp_path / "rmvpe.pt", published.rmvpe()), CPU)
    rmvpe.load_rmvpe.cache_clear()
    reduced, mel = record(network.reduce), rmvpe.log_mel(given["in_audio"])
    assert_matches(mel, given["out_mel"])
    assert_matches(network(mel), given["out_salience"])
    assert_matches(reduced[0], given["out_cnn"])
    tracked, _ = network.track(given["in_audio"].numpy(), np.ones(51, bool))
    decoded = rmvpe.decode_salience(given["in_decode_salience"])
    for found, expected in ((tracked, given["out_f0"]), (decoded, given["out_decode_f0"])):
        assert_matches(found, expected)
        assert (found > 0).tolist() == (expected > 0).tolist()
